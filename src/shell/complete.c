#include "shell/complete.h"

#include "base/cut.h"
#include "shell/manage.h"
#include "shell/pipeline.h"
#include "shell/verbs.h"
#include "wire/path.h"

#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>

enum { LOOKUP_TIMEOUT_MS = 2000, CHOICES_SHOWN_MAX = 200 };

/* Where the last word starts. One that ends in a quote still counts as that word. */
static size_t find_last_word(const char *line)
{
    const char *word = line;
    for (const char *at = line;;) {
        word = at += strspn(at, " \t");
        if (*at == '"' || *at == '\'') {
            at = strchrnul(at + 1, *at);
        }
        at += strcspn(at, " \t");
        if (!*at) {
            return (size_t)(word - line);
        }
    }
}

static size_t common_bytes(const char *a, const char *b)
{
    size_t count = 0;
    while (a[count] && a[count] == b[count]) {
        count++;
    }
    while (count > 0 && (a[count] & 0xc0) == 0x80) {
        count--; /* Not half of a character. */
    }
    return count;
}

/* Appends to `out->word` as much as all names that start with `typed` share, and gives their number. */
static size_t match(struct completion *out, const char *typed, const char *const *names, size_t count)
{
    size_t typed_bytes = strlen(typed);
    struct text_list found = {0};
    for (size_t i = 0; i < count; i++) {
        if (strncmp(names[i], typed, typed_bytes) == 0) {
            text_list_add(&found, must_strdup(names[i]));
        }
    }
    text_list_sort(&found);
    size_t shared_bytes = found.count ? common_bytes(found.all[0], found.all[found.count - 1]) : typed_bytes;
    buf_printf(&out->word, "%.*s", (int)shared_bytes, found.count ? found.all[0] : typed);
    if (found.count > 1 && shared_bytes == typed_bytes) {
        for (size_t i = 0; i < MIN(found.count, CHOICES_SHOWN_MAX); i++) {
            buf_printf(&out->choices, "%s%s", i > 0 ? "  " : "", found.all[i]);
        }
        if (found.count > CHOICES_SHOWN_MAX) {
            buf_printf(&out->choices, "  (and %zu more)", found.count - CHOICES_SHOWN_MAX);
        }
        buf_printf(&out->choices, "\n");
    }
    size_t found_count = found.count;
    text_list_free(&found);
    return found_count;
}

static void complete_verb(struct completion *out, const char *typed)
{
    struct buf names = {0};
    for (const struct verb *verb = verbs; verb->name; verb++) {
        buf_put(&names, &verb->name, sizeof verb->name);
    }
    out->finished = match(out, typed, (void *)names.data, names.len / sizeof(char *)) == 1;
    buf_free(&names);
}

/* A slash is added only at a second Tab, since no command takes a path that ends in one. */
static void complete_path(struct completion *out, pdk_client *client, const char *typed)
{
    const char *name = strrchr(typed, '/') + 1;
    char *parent = must_format("%.*s", SLICE_ARGS(wire_path_parent(slice_of_text(typed))));
    pdk_op page = pipeline_page(parent);
    page.prefix = name;
    struct text_list names = {0};
    pdk_result *last = NULL;
    if (pipeline_list(client, page, LOOKUP_TIMEOUT_MS, SIZE_MAX, &names, &last) == PDK_OK) {
        buf_printf(&out->word, "%.*s", (int)(name - typed), typed);
        pdk_stat stat;
        if (match(out, name, (const char *const *)names.all, names.count) == 1 &&
            pdk_exists(client, (const char *)out->word.data, NULL, pdk_after_ms(LOOKUP_TIMEOUT_MS), &stat) ==
                PDK_OK) {
            out->finished = stat.child_count == 0;
            buf_printf(&out->word, "%s", !out->finished && slice_is(buf_slice(&out->word), typed) ? "/" : "");
        }
    }
    pdk_result_free(last);
    text_list_free(&names);
    free(parent);
}

static void complete_flag(struct completion *out, const struct verb *verb, const char *typed)
{
    struct text_list flags = {0};
    const char *dashes = typed[1] == '-' ? "--" : "-";
    for (const char *at = verb->flags; *at; at += strspn(at, ":+ ")) {
        int length = (int)strcspn(at, ":+ ");
        text_list_add(&flags, must_format("%s%.*s", dashes, length, at));
        at += length;
    }
    out->finished = match(out, typed, (const char *const *)flags.all, flags.count) == 1;
    text_list_free(&flags);
}

static void complete_file(struct completion *out, const char *typed)
{
    char *pattern = must_format("%s*", typed);
    glob_t found = {0};
    (void)glob(pattern, GLOB_MARK, NULL, &found);
    out->finished = match(out, typed, (const char *const *)found.gl_pathv, found.gl_pathc) == 1 &&
                    out->word.data[out->word.len - 1] != '/';
    globfree(&found);
    free(pattern);
}

static void complete_choice(struct completion *out, struct slice choices, const char *typed)
{
    struct text_list words = {0};
    while (choices.data) {
        struct slice word = slice_cut(&choices, '|');
        text_list_add(&words, must_format("%.*s", SLICE_ARGS(word)));
    }
    out->finished = match(out, typed, (const char *const *)words.all, words.count) == 1;
    text_list_free(&words);
}

/* Of a session or of a server. */
static void complete_id(struct completion *out, const struct shell *shell, enum manage_kind kind,
                        const char *typed)
{
    struct text_list ids = {0};
    struct manage_reply page = {0};
    pdk_result *result = NULL;
    pdk_deadline deadline = pdk_after_ms(LOOKUP_TIMEOUT_MS);
    for (bool more = true; more; more = page.next.data != NULL) {
        struct manage_request request = {kind, .is_brief = true, .cursor = page.next};
        if (manage_try(shell, "/", request, deadline, &result, &page) != PDK_OK) {
            break;
        }
        for (struct reader in = reader_of(kind == MANAGE_SESSIONS ? page.rows : page.members); in.left > 0;) {
            text_list_add(&ids, kind == MANAGE_SESSIONS
                                    ? must_format("0x%" PRIx64, (uint64_t)session_row_read(&in).id)
                                    : must_format("%" PRIu64, member_row_read(&in).id));
        }
    }
    out->finished = match(out, typed, (const char *const *)ids.all, ids.count) == 1;
    pdk_result_free(result);
    text_list_free(&ids);
}

/* Whether the word after these is a file's name. */
static bool takes_file(const struct words *before)
{
    const char *last = before->all[before->count - 1].text;
    bool is_first_of_load = strcmp(before->all[0].text, "load") == 0;
    for (size_t i = 1; i < before->count; i++) {
        is_first_of_load &= before->all[i].text[0] == '-';
    }
    return is_first_of_load || strcmp(last, "-f") == 0 || strcmp(last, "-o") == 0 ||
           strcmp(last, "-file") == 0;
}

static void quote_word(struct buf *word, bool was_quoted)
{
    const char *text = (const char *)word->data;
    if (word->len > 0 && (was_quoted || strchr(text, ' '))) {
        char quote = strchr(text, '"') ? '\'' : '"';
        struct buf quoted = {0};
        buf_printf(&quoted, "%c%s%c", quote, text, quote);
        buf_free(word);
        *word = quoted;
    }
}

struct completion complete(struct shell *shell, const char *line)
{
    struct completion out = {.word_start = find_last_word(line)};
    const char *word = line + out.word_start;
    bool quoted = *word == '"' || *word == '\'';
    char *typed = must_strdup(word + quoted);
    if (quoted) {
        *strchrnul(typed, *word) = '\0';
    }
    const char *first_word = line + strspn(line, " \t");
    char *start = must_format("%.*s", (int)out.word_start, line);
    struct words before;
    const struct verb *verb =
        !words_split(start, &before) && before.count > 0 ? verbs_find(before.all[0].text) : NULL;
    const char *last = verb ? before.all[before.count - 1].text : "";
    struct slice choices = verb && *last == '-' ? verb_choices(verb, last + strspn(last, "-")) : SLICE_NULL;
    if (word == first_word || strncmp(first_word, "help ", strlen("help ")) == 0) {
        complete_verb(&out, typed);
    } else if (verb && *word == '-') {
        complete_flag(&out, verb, typed);
    } else if (verb && takes_file(&before)) {
        complete_file(&out, typed);
    } else if (choices.data) {
        complete_choice(&out, choices, typed);
    } else if (shell->session.client && verb && verb->traits == VERB_MANAGES) {
        bool takes_session =
            verb->run == verb_evict || (verb->run == verb_sessions && strcmp(last, "-on") != 0);
        complete_id(&out, shell, takes_session ? MANAGE_SESSIONS : MANAGE_MEMBERS, typed);
    } else if (shell->session.client && (*typed == '/' || !*typed)) {
        complete_path(&out, shell->session.client, *typed ? typed : "/");
    }
    quote_word(&out.word, quoted);
    free(start);
    free(typed);
    return out;
}
