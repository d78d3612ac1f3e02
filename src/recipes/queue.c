#include "recipes/queue.h"

#include "base/buf.h"

#include <stdlib.h>

enum { SURVEY_READS_MAX = 256 };

static const pdk_result no_memory = {.status = PDK_NO_MEMORY, .error = "out of memory"};

struct survey {
    struct viewer viewer; /* `viewed` is NULL once it has run or is cancelled */
    struct view view;
    int64_t nearest_czxid;
    bool writer_left;
    /* Paths, each with its NUL. Answers come in their order. */
    struct buf paths;
    size_t asked, answered; /* offsets into `paths` */
    size_t reads;
    bool asking;
    char nearest_by_name[]; /* or empty */
};

static void conclude(struct survey *survey)
{
    struct viewer viewer = survey->viewer;
    survey->viewer.viewed = NULL;
    if (!survey->view.nearest && survey->nearest_by_name[0]) {
        survey->view.nearest = survey->nearest_by_name;
    }
    /* It may have left a read node that the listing does not have. */
    survey->view.outdated = !survey->view.nearest && survey->writer_left;
    viewer.viewed(viewer.arg, &survey->view);
}

static void weigh(struct survey *survey, const char *path, const pdk_result *result)
{
    struct lock_name name = name_parse(path);
    if (result->status == PDK_NO_NODE) {
        survey->writer_left = survey->writer_left || name.role == LOCK_WRITER;
    } else if (result->status == PDK_NO_AUTH && !name.unmistakable) {
        return; /* Neither its name nor its ACL suggests that it shares a lock with us. */
    } else if (result->status != PDK_OK) {
        survey->view.failure = result;
        conclude(survey);
    } else if (lock_name_contends(name, result->stat.ephemeral_owner != 0) &&
               result->stat.czxid < survey->viewer.token && result->stat.czxid > survey->nearest_czxid) {
        survey->nearest_czxid = result->stat.czxid;
        survey->view.nearest = strrchr(path, '/') + 1;
    }
}

static void on_stat(void *arg, const pdk_result *result);

static const char *take_path(const struct survey *survey, size_t *offset)
{
    const char *path = (const char *)survey->paths.data + *offset;
    *offset += strlen(path) + 1;
    return path;
}

static void carry_on(struct survey *survey)
{
    if (survey->asking) { /* A read was refused at once. */
        return;
    }
    survey->asking = true;
    while (survey->viewer.viewed && survey->asked < survey->paths.len && survey->reads < SURVEY_READS_MAX) {
        pdk_op op = pdk_op_of(PDK_OP_EXISTS, take_path(survey, &survey->asked));
        op.session_id = survey->viewer.session_id;
        survey->reads++;
        agent_submit(survey->viewer.agent, &op, PDK_FOREVER, on_stat, survey);
    }
    survey->asking = false;
    if (survey->reads == 0) {
        if (survey->viewer.viewed) {
            conclude(survey);
        }
        buf_free(&survey->paths);
        free(survey);
    }
}

static void on_stat(void *arg, const pdk_result *result)
{
    struct survey *survey = arg;
    survey->reads--;
    if (survey->viewer.viewed) {
        weigh(survey, take_path(survey, &survey->answered), result);
    }
    carry_on(survey);
}

enum standing { NO_BLOCKER, BLOCKER, TO_SURVEY };

static enum standing standing_of(const struct viewer *viewer, const char *text, struct lock_name name)
{
    if (!name.numbered || name.twin || (viewer->own.role == LOCK_READER && name.role == LOCK_READER) ||
        (name.number == viewer->own.number && strcmp(text, viewer->own_name) == 0)) {
        return NO_BLOCKER;
    }
    if (MIN(name.number, viewer->own.number) >= LOCK_SEQUENCE_LAST) {
        return TO_SURVEY;
    }
    return name.number > viewer->own.number ? NO_BLOCKER : name.unmistakable ? BLOCKER : TO_SURVEY;
}

static void start_survey(const struct viewer *viewer, const pdk_result *listing, const char *nearest,
                         struct survey **survey_out)
{
    struct buf paths = {.fallible = true};
    for (size_t i = 0; i < listing->name_count; i++) {
        if (standing_of(viewer, listing->names[i], name_parse(listing->names[i])) == TO_SURVEY) {
            buf_printf(&paths, "%s/%s", viewer->base[1] ? viewer->base : "", listing->names[i]);
            buf_put_u8(&paths, 0);
        }
    }
    size_t nearest_len = nearest ? strlen(nearest) : 0;
    struct survey *survey = paths.failed ? NULL : calloc(1, sizeof *survey + nearest_len + 1);
    if (!survey) {
        buf_free(&paths);
        viewer->viewed(viewer->arg, &(struct view){.failure = &no_memory});
        return;
    }
    survey->viewer = *viewer;
    survey->paths = paths;
    memcpy(survey->nearest_by_name, nearest ? nearest : "", nearest_len);
    *survey_out = survey;
    carry_on(survey);
}

void queue_view(const struct viewer *viewer, const pdk_result *listing, struct survey **survey)
{
    struct view view = {0};
    struct lock_name nearest = {0};
    uint64_t last_reader = 0;
    size_t counts[TO_SURVEY + 1] = {0};
    for (size_t i = 0; i < listing->name_count; i++) {
        const char *text = listing->names[i];
        struct lock_name name = lock_name_parse(slice_of_text(text));
        enum standing standing = standing_of(viewer, text, name);
        counts[standing]++;
        if (standing == BLOCKER && name.number >= nearest.number) {
            nearest = name;
            view.nearest = text;
        }
        if (name.by_kazoo && name.role == LOCK_READER && name.number < viewer->own.number &&
            name.number >= last_reader) {
            last_reader = name.number;
            view.kazoo_reader = text;
        }
    }
    /* At the counter's end, only a survey finds the nearest. Otherwise it can wait until the rest are gone.
     */
    bool at_end = viewer->own.number >= LOCK_SEQUENCE_LAST;
    if (counts[TO_SURVEY] > 0 && (!view.nearest || (at_end && !view.kazoo_reader))) {
        start_survey(viewer, listing, view.nearest, survey);
        return;
    }
    /* A writer can leave a read node in its place, which blocks all but readers. */
    view.nearest_is_all = counts[BLOCKER] == 1 && counts[TO_SURVEY] == 0 &&
                          (viewer->own.role == LOCK_READER || nearest.role != LOCK_WRITER);
    viewer->viewed(viewer->arg, &view);
}

void queue_cancel(struct survey **survey)
{
    if (*survey) {
        (*survey)->viewer.viewed = NULL;
        *survey = NULL;
    }
}
