#include "shell/call.h"

#include "base/cut.h"
#include "cmdline/arguments.h"
#include "shell/reply.h"
#include "wire/path.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

enum { UNASKED_DELETES_MAX = 100 };

enum flag_kind { FLAG_UNKNOWN, FLAG_PLAIN, FLAG_VALUE, FLAG_VALUES };

static enum flag_kind kind_of_flag(const struct verb *verb, struct slice name)
{
    for (const char *at = verb->flags; *at; at += strspn(at, ":+ ")) {
        size_t length = strcspn(at, ":+ ");
        if (slice_equal(slice_of(at, length), name)) {
            return at[length] == ':' ? FLAG_VALUE : at[length] == '+' ? FLAG_VALUES : FLAG_PLAIN;
        }
        at += length;
    }
    return FLAG_UNKNOWN;
}

static const char *find_flag(const struct call *call, struct slice name)
{
    for (size_t i = 0; i < call->flag_count; i++) {
        if (slice_equal(call->flags[i].name, name)) {
            return call->flags[i].value;
        }
    }
    return NULL;
}

const char *call_flag(const struct call *call, const char *name)
{
    return find_flag(call, slice_of_text(name));
}

/* Takes the flags in the word at `*at`, and moves on to the next word if that is a flag's value. */
static bool take_flags(struct call *call, const struct words *words, size_t *at)
{
    const char *word = words->all[*at].text;
    const char *rest = arguments_option_name(word);
    bool one_name = kind_of_flag(call->verb, slice_of_text(rest)) != FLAG_UNKNOWN || word[1] == '-';
    while (*rest) {
        struct call_flag flag = {slice_of(rest, one_name ? strlen(rest) : 1), ""};
        enum flag_kind kind = kind_of_flag(call->verb, flag.name);
        rest += flag.name.len;
        if (kind == FLAG_UNKNOWN) {
            return reply_refuse(call, "Unrecognized option: %s", word);
        }
        if (kind != FLAG_PLAIN && !*rest && *at + 1 == words->count) {
            return reply_refuse(call, "Missing argument for option: %.*s", SLICE_ARGS(flag.name));
        }
        if (kind != FLAG_PLAIN) {
            flag.value = *rest ? rest : words->all[++*at].text;
            rest = "";
        }
        if (kind == FLAG_VALUES || !find_flag(call, flag.name)) {
            call->flags[call->flag_count++] = flag;
        } else if (kind == FLAG_VALUE) {
            return reply_refuse(call, "Option -%.*s is given twice", SLICE_ARGS(flag.name));
        }
    }
    return true;
}

bool call_refuse_surplus(struct call *call)
{
    /* The words are not repeated: they may be the rest of a password. */
    return reply_refuse(call, "Too many arguments. Text with spaces needs quotes.\n%s", call->verb->usage);
}

bool call_parse(struct call *call, const struct words *words)
{
    bool flags_ended = false;
    for (size_t at = 1; at < words->count; at++) {
        const char *text = words->all[at].text;
        if (flags_ended || words->all[at].quoted || !arguments_option_name(text)) {
            call->operands[call->operand_count++] = text;
        } else if (strcmp(text, "--") == 0) {
            flags_ended = true;
        } else if (strcmp(text, "--json") == 0) {
            call->json = true;
        } else if (!take_flags(call, words, &at)) {
            return false;
        }
    }
    if (call->operand_count < call->verb->operands_min) {
        return reply_usage(call);
    }
    if (call->operand_count > call->verb->operands_max) {
        return call_refuse_surplus(call);
    }
    return !(call->verb->traits & VERB_PATH) || !call->operands[0] ||
           call_check_path(call, call->operands[0], false);
}

/* Java counts characters, and so do its messages. */
static size_t count_characters(const char *text, size_t bytes)
{
    size_t count = 0;
    for (size_t i = 0; i < bytes; i++) {
        count += (text[i] & 0xc0) != 0x80;
    }
    return count;
}

bool call_check_path(struct call *call, const char *path, bool sequential)
{
    static const char *const causes[] = {
        [WIRE_PATH_EMPTY_NAME] = "empty node name specified",
        [WIRE_PATH_RELATIVE_NAME] = "relative paths not allowed",
        [WIRE_PATH_BAD_CHARACTER] = "invalid character",
    };
    char *whole = must_format("%s%s", path, sequential ? "1" : "");
    size_t offset;
    enum wire_path_fault fault = wire_path_check(slice_of_text(whole), &offset);
    free(whole);
    switch (fault) {
    case WIRE_PATH_VALID:
        return true;
    case WIRE_PATH_NOT_ABSOLUTE:
        return reply_refuse(call, *path ? "Path must start with / character" : "Path length must be > 0");
    case WIRE_PATH_TRAILING_SLASH:
        return reply_refuse(call, "Path must not end with / character");
    default:
        return reply_refuse(call, "Invalid path string \"%s\" caused by %s @%zu", path, causes[fault],
                            count_characters(path, offset));
    }
}

bool call_parse_number(const char *text, int base, int64_t min, int64_t max, int64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoll(text, &end, base);
    return end != text && !*end && errno == 0 && *number >= min && *number <= max;
}

bool call_number(struct call *call, const char *what, const char *text, int64_t min, int64_t max,
                 int64_t *number)
{
    return !text || call_parse_number(text, 10, min, max, number) ||
           reply_refuse(call, "%s must be a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"", what,
                        min, max, text);
}

struct slice verb_choices(const struct verb *verb, const char *flag)
{
    char *start = must_format("[-%s ", flag);
    const char *found = strstr(verb->usage, start);
    const char *words = found ? found + strlen(start) : "";
    free(start);
    struct slice choices = slice_of(words, strcspn(words, " ]"));
    return slice_holds(choices, '|') ? choices : SLICE_NULL;
}

bool call_choice(struct call *call, const char *flag, size_t *index)
{
    const char *value = call_flag(call, flag);
    struct slice choices = verb_choices(call->verb, flag), rest = choices;
    for (size_t i = 0; value && rest.data; i++) {
        if (slice_is(slice_cut(&rest, '|'), value)) {
            *index = i;
            return true;
        }
    }
    return !value ||
           reply_refuse(call, "-%s takes one of %.*s, not \"%s\"", flag, SLICE_ARGS(choices), value);
}

bool call_version(struct call *call, size_t operand_index, int32_t *version)
{
    int64_t number = PDK_ANY_VERSION;
    const char *flag = call_flag(call, "v");
    const char *operand = call->operands[operand_index];
    if (operand && (flag || !call_parse_number(operand, 10, PDK_ANY_VERSION, INT32_MAX, &number))) {
        return call_refuse_surplus(call);
    }
    bool ok = call_number(call, "The version", flag, PDK_ANY_VERSION, INT32_MAX, &number);
    *version = (int32_t)number;
    return ok;
}

bool call_connect(struct call *call)
{
    struct shell *shell = call->shell;
    shell->connect.manages |= shell->mode == SHELL_ONE_COMMAND && (call->verb->traits & VERB_MANAGES);
    return shell->session.client ||
           (shell->mode == SHELL_ONE_COMMAND ? shell_connect(shell) : reply_refuse(call, "Not connected"));
}

pdk_deadline call_deadline(const struct call *call)
{
    return pdk_after_ms(connect_timeout_ms(&call->shell->connect));
}

bool call_goes_on(struct call *call)
{
    return !shell_interrupted(call->shell) || reply_refuse(call, "Interrupted");
}

bool call_may_delete(struct call *call, const char *path, int64_t count)
{
    if (count <= UNASKED_DELETES_MAX || call_flag(call, "y") || !shell_may_ask(call->shell)) {
        return true;
    }
    char *question = must_format("Delete %" PRId64 " nodes of %s?", count, path);
    return shell_confirm(text_list_add(&call->kept, question)) || reply_refuse(call, "Nothing was changed");
}

pdk_status call_try(struct call *call, const pdk_op *op)
{
    pdk_result_free(call->result);
    return pdk_call(call->shell->session.client, op, call_deadline(call), &call->result);
}

bool call_do(struct call *call, const pdk_op *op)
{
    pdk_status status = call_try(call, op);
    return status == PDK_OK || reply_fail(call, status, op->path);
}

bool call_plain(struct call *call, pdk_op_kind kind, const char *path)
{
    pdk_op op = pdk_op_of(kind, path);
    return call_do(call, &op);
}

bool call_if_there(struct call *call, pdk_op_kind kind, const char *path)
{
    pdk_op op = pdk_op_of(kind, path);
    pdk_status status = call_try(call, &op);
    return status == PDK_OK || status == PDK_NO_NODE || reply_fail(call, status, path);
}

bool call_end(struct call *call)
{
    if (call_flag(call, "s")) {
        reply_stat(call, &call->result->stat);
    }
    return true;
}
