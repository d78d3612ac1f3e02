/* Every replay goes on to the present, whatever moment was asked for. Only there are the viewer's rights and
 * the highest counters known, and only there can its digest be checked against the server's own. */
#include "past/job.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/queue.h"
#include "past/replay.h"
#include "past/rights.h"
#include "wire/path.h"

#include <errno.h>
#include <stdlib.h>

enum { TIME_MS_MAX = 60000, ATTEMPTS = 3 };
#define CHANGES_BYTES_MAX (64 * MIB)

struct search {
    struct past_job *job;
    struct past_bounds bounds;
    uint64_t deadline_ms;
    struct moment after; /* the tree is shown as of this, and changes from just after it */
    struct past_rights rights;
    struct queue rows; /* judged only by their own time */
    size_t row_count;
    bool has_tree;
    int64_t zxid;    /* that the write under way will take */
    struct buf shut; /* in a walk, the last path below which nothing is shown */
};

void past_job_free(struct past_job *job)
{
    buf_free(&job->path);
    buf_free(&job->identities);
    buf_free(&job->rows);
    free(job);
}

static bool refuse(struct past_job *job, enum wire_error error, const char *reason)
{
    job->error = error;
    job->reason = reason;
    return false;
}

static bool is_after(struct moment moment, int64_t zxid, int64_t time_ms)
{
    return moment.kind != MOMENT_NONE && (moment.kind == MOMENT_ZXID ? zxid : time_ms) > moment.value;
}

static bool goes_on(void *arg, const struct state *state)
{
    struct search *search = arg;
    struct past_job *job = search->job;
    if (job->error != WIRE_OK || job->is_abandoned) {
        return false;
    }
    if (job->span.is_cut && !job->lists_changes) {
        return refuse(job, WIRE_BAD_ARGUMENTS, "That is further back than this server's history reaches");
    }
    /* The rows are held twice at the end. */
    uint64_t answer_bytes = 2 * queue_length(&search->rows) + search->rights.bytes;
    uint64_t tree_bytes = state ? state_memory_bytes(state) : 0;
    if (answer_bytes > search->bounds.answer_bytes_max ||
        tree_bytes + answer_bytes > search->bounds.bytes_max) {
        return refuse(job, WIRE_TOO_LARGE,
                      "That takes more memory than the server has to spare. Ask about a smaller subtree or a "
                      "later time");
    }
    return clock_ms(CLOCK_MONOTONIC) < search->deadline_ms ||
           refuse(job, WIRE_OPERATION_TIMEOUT,
                  "Replaying the log that far takes over a minute. Ask about a later time, or as the super "
                  "user");
}

static void keep(struct search *search, struct past_row row)
{
    row.data = search->job->is_brief ? SLICE_NULL : row.data;
    row.acl = search->job->is_brief ? SLICE_NULL : row.acl;
    past_row_put(&search->rows.buf, &row);
    search->row_count++;
}

/* A tree. */

static bool is_shut_out(const struct search *search, struct slice path)
{
    return search->shut.len > 0 && wire_path_within(path, buf_slice(&search->shut));
}

static void shut(struct search *search, struct slice path)
{
    search->shut.len = 0;
    buf_put_slice(&search->shut, path);
}

static bool keep_node(void *arg, const struct state_node *node)
{
    struct search *search = arg;
    enum past_depth depth = search->job->question.depth;
    if (!is_shut_out(search, node->path)) {
        struct past_row row = past_row_of(node);
        past_rights_judge(&search->rights, node, &row);
        if (!row.is_readable || (depth == PAST_CHILDREN && search->row_count > 0)) {
            shut(search, node->path);
        }
        keep(search, row.is_readable ? row : (struct past_row){.path = row.path});
    }
    return depth != PAST_NODE && goes_on(search, NULL);
}

static void keep_tree(struct search *search, const struct state *state)
{
    if (!search->job->lists_changes && !search->has_tree) {
        search->has_tree = true;
        search->job->span.zxid = state_zxid(state);
        (void)state_each_node(state, search->rights.top, keep_node, search);
        search->shut.len = 0;
    }
}

/* Changes. */

static void keep_change(struct search *search, const struct state_node *node, struct past_row row)
{
    struct past_job *job = search->job;
    if (row.time_ms < search->bounds.floor_ms || !is_after(search->after, row.zxid, row.time_ms) ||
        is_after(job->question.until, row.zxid, row.time_ms) ||
        !past_rights_may_find(&search->rights, node)) {
        return;
    }
    past_rights_judge(&search->rights, node, &row);
    if (row.is_readable) {
        keep(search, row);
    }
    size_t bytes_max = MIN(CHANGES_BYTES_MAX, search->bounds.answer_bytes_max / 4);
    while (search->row_count > job->limit ||
           (search->row_count > 1 && queue_length(&search->rows) > bytes_max)) {
        struct reader in = reader_of(queue_peek(&search->rows));
        queue_drop(&search->rows, WIRE_LENGTH_BYTES + reader_sized(&in).len);
        search->row_count--;
        job->span.has_more = true;
    }
}

static bool may_still_find(struct search *search, const struct state *now, const struct past_row *row)
{
    bool may = true;
    for (struct slice path = row->path; may && path.len > search->rights.top.len;) {
        path = wire_path_parent(path);
        may = past_rights_still_read(&search->rights, now, path, row->zxid) && goes_on(search, NULL);
    }
    return may;
}

/* The replay. */

static void on_changed(void *arg, const struct state_node *node, const struct past_row *row)
{
    struct search *search = arg;
    if (row && search->job->lists_changes) {
        keep_change(search, node, *row);
    }
    if (row == NULL || row->change == PAST_DELETE) {
        past_rights_note_deletion(&search->rights, node, search->zxid, search->has_tree);
    }
}

static void on_write_comes(void *arg, const struct state *state, const struct write_source *source)
{
    struct search *search = arg;
    search->zxid = source->apaches_zxid ? source->apaches_zxid : state_zxid(state) + 1;
    if (is_after(search->after, search->zxid, source->time_ms)) {
        search->job->span.is_cut |= source->time_ms < search->bounds.floor_ms;
        keep_tree(search, state);
    }
}

static void forget_rows(struct search *search)
{
    past_rights_clear(&search->rights);
    queue_free(&search->rows);
    search->row_count = 0;
    search->has_tree = false;
}

/* Nothing tells how the old tree became the new, so history starts here. */
static void on_begins_anew(void *arg, const struct state *state, int64_t time_ms)
{
    struct search *search = arg;
    struct past_span *span = &search->job->span;
    forget_rows(search);
    span->has_more = false;
    span->is_cut |=
        search->job->question.from.kind != MOMENT_NONE && is_after(search->after, state_zxid(state), time_ms);
    if (time_ms >= span->reach_ms) {
        span->reach_ms = time_ms;
        span->reach_zxid = state_zxid(state);
    }
}

static void answer(struct search *search, const struct state *now)
{
    struct past_job *job = search->job;
    struct buf scratch = {0};
    keep_tree(search, now);
    for (struct reader in = reader_of(queue_peek(&search->rows)); goes_on(search, now) && in.left > 0;) {
        struct past_row row = past_row_read(&in);
        bool is_found =
            job->lists_changes ? may_still_find(search, now, &row) : !is_shut_out(search, row.path);
        past_rights_settle(&search->rights, now, &row, &scratch);
        if (is_found && (row.is_readable || (!job->lists_changes && job->rows.len > 0))) {
            past_row_put(&job->rows, &row);
        }
        if (is_found && !row.is_readable) {
            shut(search, row.path);
        }
    }
    if (job->error == WIRE_OK && !job->lists_changes && job->rows.len == 0) {
        job->error = search->row_count > 0 ? WIRE_NO_AUTH : WIRE_NO_NODE;
    }
    buf_free(&scratch);
}

/* The newest from which the answer can be had, or else the oldest. NULL if there is none. */
static struct past_base *choose_base(struct search *search, const struct past_files *files)
{
    struct past_job *job = search->job;
    const struct past_base *oldest = past_files_oldest(files);
    int64_t floor_ms = search->bounds.floor_ms;
    if (oldest == NULL) {
        return NULL;
    }
    job->span = (struct past_span){job->now.zxid, MAX(oldest->time_ms, floor_ms),
                                   .reach_zxid = oldest->time_ms >= floor_ms ? oldest->zxid : 0};
    search->after = job->question.from;
    search->after.value -= job->lists_changes;
    if (search->after.kind == MOMENT_NONE) {
        search->after = (struct moment){MOMENT_TIME, job->lists_changes ? 0 : job->span.reach_ms};
    }
    struct past_base *chosen = NULL;
    for (struct past_base *base = files->bases; base <= oldest; base++) {
        if (!base->is_damaged && base->index <= job->now.index) {
            chosen = base;
            job->span.is_cut = is_after(search->after, base->zxid, base->time_ms);
            if (!job->span.is_cut || base->time_ms < floor_ms) {
                break;
            }
        }
    }
    job->span.is_cut |= search->after.kind == MOMENT_TIME && search->after.value < floor_ms;
    return chosen;
}

/* Those that the same damage lies ahead of are no use either. */
static void mark_damaged(struct past_files *files, struct past_base *base, uint64_t reached_index)
{
    for (struct past_base *other = files->bases; other < files->bases + files->base_count; other++) {
        other->is_damaged |= other == base || other->index < reached_index;
    }
}

/* False if it could not read the files. */
static bool search_once(struct search *search, struct past_files *files, struct error *err)
{
    struct past_job *job = search->job;
    if (past_files_survey(files, job->now_ms, err)) {
        return false;
    }
    struct past_base *base = choose_base(search, files);
    if (base == NULL) {
        (void)error_invalid(err, "the log leads from no sound snapshot to the present");
        return false;
    }
    struct past_listener listener = {search->rights.top,
                                     job->question.depth != PAST_NODE,
                                     .shared_sasl_id = search->bounds.shared_sasl_id,
                                     search,
                                     on_changed,
                                     on_write_comes,
                                     on_begins_anew,
                                     goes_on};
    struct machine *machine = NULL;
    int rc = past_replay(files, base, job->now.index, &listener, &machine, err);
    uint64_t reached_index = machine && rc != 0 ? machine->applied + 1 : 0;
    if (rc == 0 && machine && state_digest(machine->state) == job->now.digest) {
        answer(search, machine->state);
    } else if (rc == 0) {
        rc = error_invalid(err, "the kept files do not lead to this server's state");
    }
    if (rc == EINVAL) {
        mark_damaged(files, base, reached_index);
    }
    machine_free(machine);
    forget_rows(search);
    return rc == 0 || rc == ECANCELED;
}

void past_job_run(struct past_job *job, struct past_files *files, struct past_bounds bounds)
{
    struct search search = {
        job, bounds, job->is_supers ? UINT64_MAX : clock_ms(CLOCK_MONOTONIC) + TIME_MS_MAX,
        .rights = {job->rules, buf_slice(&job->identities), .top = buf_slice(&job->path)}};
    struct error err;
    for (int attempt = 1; job->error == WIRE_OK && !search_once(&search, files, &err); attempt++) {
        log_warn("could not read the history: %s", err.text);
        if (attempt == ATTEMPTS) {
            (void)refuse(job, WIRE_SYSTEM_ERROR,
                         "This server cannot read its history, and its log says why. Ask another");
        }
    }
    if (job->error != WIRE_OK) {
        buf_free(&job->rows);
    }
    buf_free(&search.shut);
}
