/* Lines and flags that are about access, and that may not do what their author meant. ZooKeeper passes over
 * what it does not know, so one slip leaves it open. Here each stops the start. No message shows a value,
 * which may be a secret. */
#include "config/record.h"

#include "base/log.h"
#include "config/spelling.h"

#include <fnmatch.h>
#include <stdio.h>
#include <strings.h>

/* An unknown key that fits one of these is about access, however far it is from every known key. */
static const char *const families[] = {"ssl*",   "*.ssl*", "tls*",       "*.tls*", "*sasl*",
                                       "*auth*", "*jaas*", "*kerberos*", "*x509*", "secur*",
                                       "*acl",   "*acls",  "super*"};

/* Walks Paddock's keys and then the foreign ones. Start `*at` at 0. NULL at the end. */
static const char *next_key(size_t *at, bool only_about_access)
{
    struct known_key key;
    do {
        key = *at < setting_count() ? setting_key_at(*at) : foreign_key_at(*at - setting_count());
        ++*at;
    } while (key.name && (strchr(key.name, '*') || (only_about_access && !key.about_access)));
    return key.name;
}

static const char *next_access_key(size_t *at)
{
    return next_key(at, true);
}

static bool is_access_key(const char *written)
{
    size_t at = 0;
    for (const char *key; (key = next_access_key(&at)) != NULL;) {
        if (strcasecmp(key, written) == 0) {
            return true;
        }
    }
    return false;
}

/* Java's own keys have none. */
static const char *flag_prefix_of(const char *key)
{
    return fnmatch("java.*", key, 0) == 0 || fnmatch("com.sun.*", key, 0) == 0 ? "" : CONFIG_FLAG_PREFIX;
}

/* Two letters that changed places count as two. */
static size_t slips_allowed(const char *key)
{
    size_t length = strlen(key);
    return length < 7 ? 0 : length < 12 ? 2 : 3;
}

static bool is_near(const char *prefix, const char *key, const char *written)
{
    char meant[2 * PROPERTY_SHOWN_KEY_BYTES_MAX];
    (void)snprintf(meant, sizeof meant, "%s%s", prefix, key);
    return spelling_distance(meant, written, false) <= slips_allowed(key);
}

/* Stricter, since many a word ends almost as a short key does. */
static bool ends_near(const char *prefix, const char *key, const char *written)
{
    char meant[2 * PROPERTY_SHOWN_KEY_BYTES_MAX];
    (void)snprintf(meant, sizeof meant, "%s%s", prefix, key);
    return spelling_distance(meant, written, true) <= (strlen(meant) < 12 ? 0U : 2U);
}

static bool seems_about_access(const char *unknown_key)
{
    for (size_t i = 0; i < ARRAY_COUNT(families); i++) {
        if (fnmatch(families[i], unknown_key, FNM_CASEFOLD) == 0) {
            return true;
        }
    }
    size_t at = 0;
    for (const char *key; (key = next_access_key(&at)) != NULL;) {
        if (is_near("", key, unknown_key) || ends_near("", key, unknown_key)) {
            return true;
        }
    }
    return false;
}

static const char *nearest_key(const char *written)
{
    const char *nearest = "server.N";
    size_t at = 0;
    for (const char *key; (key = next_key(&at, false)) != NULL;) {
        if (spelling_distance(key, written, false) < spelling_distance(nearest, written, false)) {
            nearest = key;
        }
    }
    return nearest;
}

int doubt_unknown_key(const struct property *property, struct error *err)
{
    const char *prefix = strcasestr(property->key, CONFIG_FLAG_PREFIX);
    const char *key = prefix ? prefix + strlen(CONFIG_FLAG_PREFIX) : property->key;
    struct slice shown = property_shown_key(property->key);
    const char *cut = property->key[shown.len] ? "..." : "";
    if (seems_about_access(key) && !foreign_key_is_harmless(key, property->value)) {
        return error_invalid(err, "%s: unknown security setting \"%.*s%s\"; the nearest known key is %s",
                             property->where, SLICE_ARGS(shown), cut, nearest_key(key));
    }
    log_warn("%s: unknown key \"%.*s%s\" is ignored; the nearest known key is %s", property->where,
             SLICE_ARGS(shown), cut, nearest_key(key));
    return 0;
}

/* Whether the text has "key=" in it, in any letter case. */
static bool assigns(struct slice text, const char *key)
{
    size_t length = strlen(key);
    for (size_t end = length; end < text.len; end++) {
        if (text.data[end] == '=' && strncasecmp((const char *)text.data + end - length, key, length) == 0) {
            return true;
        }
    }
    return false;
}

int doubt_stray_text(const char *where, struct slice text, struct error *err)
{
    size_t at = 0;
    for (const char *key; slice_holds(text, '=') && (key = next_access_key(&at)) != NULL;) {
        if (assigns(text, key)) {
            return error_invalid(
                err,
                "%s: %s stands inside other text, where it has no effect. In zoo.cfg it needs a line "
                "of its own; as a flag, a blank and a plain -D before it",
                where, key);
        }
    }
    return 0;
}

/* Other programs have keys that end as ours do, such as javax.net.ssl.keyStorePassword. */
int doubt_foreign_flag(const char *where, const char *name, const char *value, struct error *err)
{
    const char *nearest = NULL;
    size_t at = 0;
    for (const char *key; (key = next_access_key(&at)) != NULL;) {
        if ((is_near("", key, name) || is_near("zk", key, name) || is_near("zookeeper", key, name) ||
             ends_near("zookeeper", key, name)) &&
            (!nearest || spelling_distance(key, name, true) < spelling_distance(nearest, name, true))) {
            nearest = key;
        }
    }
    if (nearest) {
        return error_invalid(err, "%s: unknown security flag \"-D%.*s\"; the nearest known one is -D%s%s",
                             where, SLICE_ARGS(property_shown_key(name)), flag_prefix_of(nearest), nearest);
    }
    return doubt_stray_text(where, slice_of_text(value), err);
}

/* The last of two counts in ZooKeeper too, but only if it sees both and takes them for the same key. */
static int check_overridden(const struct property *property, const struct property *last, struct error *err)
{
    if (strcmp(property->value, last->value) == 0) {
        return 0;
    }
    if (strcmp(property->key, last->key) != 0 || last->loosely_read) {
        return PROPERTY_REJECT(property, err,
                               "%s gives it another value, in a form that ZooKeeper tells apart; keep one",
                               last->where);
    }
    if (property->is_flag && !last->is_flag && *flag_prefix_of(property->key) == '\0') {
        return PROPERTY_REJECT(
            property, err, "%s gives it another value, which ZooKeeper passes over; keep one", last->where);
    }
    if (property->overwritten) {
        return PROPERTY_REJECT(property, err,
                               "a script overwrites that variable, and %s gives another value; keep one",
                               last->where);
    }
    if (property->read_by && last->read_by && strcmp(property->read_by, last->read_by) != 0) {
        return PROPERTY_REJECT(property, err,
                               "%s would take this value, and %s the other one in %s; keep one",
                               property->read_by, last->read_by, last->where);
    }
    return 0;
}

int doubt_property(const struct property *property, const struct properties *written, struct error *err)
{
    size_t length = property->hash ? (size_t)(property->hash - property->value) : strlen(property->value);
    if (doubt_stray_text(property->where, slice_of(property->value, length), err)) {
        return err->code;
    }
    if (!is_access_key(property->key)) {
        return 0;
    }
    const struct property *last = properties_find(written, property->key);
    if (last == property && property->overwritten) {
        return PROPERTY_REJECT(
            property, err,
            "a script overwrites that variable, and so drops this flag. Let the script add to the "
            "variable, or take the flag out");
    }
    return check_overridden(property, last, err);
}

const char *doubt_lost_flag(const char *text, const struct properties *written)
{
    size_t at = 0;
    for (const char *key; strstr(text, "-D") && (key = next_access_key(&at)) != NULL;) {
        char flag[2 * PROPERTY_SHOWN_KEY_BYTES_MAX];
        (void)snprintf(flag, sizeof flag, "-D%s%s=", flag_prefix_of(key), key);
        if (strstr(text, flag) && !properties_find(written, key)) {
            return key;
        }
    }
    return NULL;
}
