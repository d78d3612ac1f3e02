/* The patterns are Java's, which PCRE2 reads alike. */
#include "auth/auth_to_local.h"

#include "base/buf.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>

enum { SHORT_NAME_BYTES = 2048 };

struct rule {
    bool is_default;
    uint64_t part_count;
    struct slice format, replacement; /* in the mapping's `text` */
    pcre2_code *match, *from;         /* each may be NULL */
    bool everywhere;
};

struct auth_to_local {
    char *text;
    struct rule *rules;
    size_t rule_count;
    bool remove_host, remove_realm;
};

/* The realm, and then one part or two. */
struct name {
    struct slice parts[3];
    size_t part_count;
};

static bool take(const char **rest, const char *prefix)
{
    bool found = strncmp(*rest, prefix, strlen(prefix)) == 0;
    *rest += found ? strlen(prefix) : 0;
    return found;
}

/* Takes `end` too. As in ZooKeeper, nothing escapes it. */
static bool take_until(const char **rest, char end, struct slice *text)
{
    const char *found = strchr(*rest, end);
    if (found) {
        *text = slice_of(*rest, (size_t)(found - *rest));
        *rest = found + 1;
    }
    return found != NULL;
}

/* False if a $ is not followed by the number of a part. */
static bool fill_in(struct slice format, const struct name *name, struct buf *out)
{
    for (size_t at = 0; at < format.len;) {
        if (format.data[at++] != '$') {
            buf_put_u8(out, format.data[at - 1]);
            continue;
        }
        size_t start = at;
        while (at < format.len && isdigit(format.data[at])) {
            at++;
        }
        uint64_t index;
        if (!slice_parse_decimal(slice_of(format.data + start, at - start), name->part_count, &index)) {
            return false;
        }
        buf_put_slice(out, name->parts[index]);
    }
    return true;
}

static int compile(struct slice pattern, uint32_t options, pcre2_code **code, struct error *err)
{
    int fault;
    PCRE2_SIZE offset;
    *code = pcre2_compile(pattern.data, pattern.len, options | PCRE2_UTF, &fault, &offset, NULL);
    if (*code == NULL) {
        PCRE2_UCHAR words[128];
        (void)pcre2_get_error_message(fault, words, sizeof words);
        return error_invalid(err, "\"%.*s\": %s", SLICE_ARGS(pattern), (const char *)words);
    }
    return 0;
}

static int check_format(const struct rule *rule, struct error *err)
{
    struct buf trial = {0};
    bool fits = rule->part_count > 2 || /* It never applies. */
                fill_in(rule->format, &(struct name){.part_count = rule->part_count}, &trial);
    buf_free(&trial);
    return fits ? 0 : error_invalid(err, "a $ in it needs a number from 0 to %d", (int)rule->part_count);
}

static int parse_rule(const char **rest, struct rule *rule, struct error *err)
{
    struct slice count, pattern;
    rule->is_default = take(rest, "DEFAULT");
    if (rule->is_default) {
        return 0;
    }
    const char *start = *rest;
    if (!take(rest, "RULE:[") || !take_until(rest, ':', &count) ||
        !slice_parse_decimal(count, INT32_MAX, &rule->part_count) || !take_until(rest, ']', &rule->format)) {
        return error_invalid(err, "expected DEFAULT or RULE:[n:format] at \"%.40s\"", start);
    }
    if (take(rest, "(") && (take_until(rest, ')', &pattern)
                                ? compile(pattern, PCRE2_ANCHORED | PCRE2_ENDANCHORED, &rule->match, err)
                                : error_invalid(err, "a ( is not closed"))) {
        return err->code;
    }
    if (take(rest, "s/")) {
        if (!take_until(rest, '/', &pattern) || !take_until(rest, '/', &rule->replacement)) {
            return error_invalid(err, "a substitution has the form s/pattern/text/");
        }
        rule->everywhere = take(rest, "g");
        if (compile(pattern, 0, &rule->from, err)) {
            return err->code;
        }
    }
    return check_format(rule, err);
}

struct auth_to_local *auth_to_local_new(const char *rules, bool remove_host, bool remove_realm,
                                        struct error *err)
{
    struct auth_to_local *mapping = MUST_NEW(struct auth_to_local, .text = must_strdup(rules),
                                             .remove_host = remove_host, .remove_realm = remove_realm);
    for (const char *rest = mapping->text; *(rest += strspn(rest, " \t\r\n\f\v"));) {
        mapping->rules = must_realloc(mapping->rules, (mapping->rule_count + 1) * sizeof *mapping->rules);
        struct rule *rule = &mapping->rules[mapping->rule_count++];
        *rule = (struct rule){0};
        if (parse_rule(&rest, rule, err)) {
            (void)error_wrap(err, "rule %zu", mapping->rule_count);
            auth_to_local_free(mapping);
            return NULL;
        }
    }
    return mapping;
}

void auth_to_local_free(struct auth_to_local *mapping)
{
    if (mapping) {
        for (size_t i = 0; i < mapping->rule_count; i++) {
            pcre2_code_free(mapping->rules[i].match);
            pcre2_code_free(mapping->rules[i].from);
        }
        free(mapping->rules);
        free(mapping->text);
        free(mapping);
    }
}

/* False unless it is "first@REALM" or "first/host@REALM". */
static bool split(const char *principal, struct name *name)
{
    name->part_count = 0;
    do {
        struct slice part = slice_of(principal, strcspn(principal, "/@"));
        name->parts[++name->part_count] = part;
        principal += part.len;
    } while (name->part_count < 2 && take(&principal, "/"));
    bool has_realm = take(&principal, "@") && strpbrk(principal, "/@") == NULL;
    name->parts[0] = slice_of_text(principal);
    return has_realm;
}

/* Returns what pcre2_match does: PCRE2_ERROR_NOMATCH if the rule does not apply, and less if it failed. */
static int apply(const struct rule *rule, const struct name *name, const char *default_realm, struct buf *out)
{
    if (rule->is_default) {
        buf_put_slice(out, name->parts[1]);
        return slice_is(name->parts[0], default_realm) ? 0 : PCRE2_ERROR_NOMATCH;
    }
    if (rule->part_count != name->part_count || !fill_in(rule->format, name, out)) {
        return PCRE2_ERROR_NOMATCH;
    }
    struct slice text = buf_slice(out);
    int result = 0;
    if (rule->match) {
        pcre2_match_data *found = pcre2_match_data_create(1, NULL);
        result = pcre2_match(rule->match, text.data, text.len, 0, 0, found, NULL);
        pcre2_match_data_free(found);
    }
    if (result >= 0 && rule->from) {
        PCRE2_UCHAR changed[SHORT_NAME_BYTES];
        PCRE2_SIZE length = sizeof changed;
        uint32_t options = PCRE2_SUBSTITUTE_EXTENDED | PCRE2_SUBSTITUTE_UNSET_EMPTY |
                           (rule->everywhere ? PCRE2_SUBSTITUTE_GLOBAL : 0);
        result = pcre2_substitute(rule->from, text.data, text.len, 0, options, NULL, NULL,
                                  rule->replacement.data, rule->replacement.len, changed, &length);
        out->len = 0;
        buf_put(out, changed, result >= 0 ? length : 0);
    }
    return result;
}

char *auth_to_local_map(const struct auth_to_local *mapping, const char *principal, const char *default_realm)
{
    struct name name;
    if (!split(principal, &name)) {
        return must_strdup(principal);
    }
    struct buf out = {0};
    int result = PCRE2_ERROR_NOMATCH;
    for (size_t i = 0; i < mapping->rule_count && result == PCRE2_ERROR_NOMATCH; i++) {
        out.len = 0;
        result = apply(&mapping->rules[i], &name, default_realm, &out);
    }
    if (result < 0 || out.len == 0 || slice_holds(buf_slice(&out), '/') ||
        slice_holds(buf_slice(&out), '@')) {
        buf_free(&out);
        return must_strdup(principal);
    }
    if (name.part_count == 2 && !mapping->remove_host) {
        buf_printf(&out, "/%.*s", SLICE_ARGS(name.parts[2]));
    }
    if (!mapping->remove_realm) {
        buf_printf(&out, "@%.*s", SLICE_ARGS(name.parts[0]));
    }
    buf_put_u8(&out, '\0');
    return (char *)out.data;
}
