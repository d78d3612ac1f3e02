/* Java's properties syntax, read into keys and values that remember where they stood. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "base/slice.h"

enum { PROPERTIES_MAX = 1024, PROPERTY_SHOWN_KEY_BYTES_MAX = 64 };

struct property {
    struct list_link link;
    char *where;       /* "zoo.cfg:12", or "JVMFLAGS" */
    size_t start, end; /* of its lines in the text that was parsed, with the last one's line end */
    char *key, *value;
    char *hash;        /* within `value`: its first "#" without a backslash, or NULL */
    bool loosely_read; /* it had a blank that Java would take for part of the key or the value */

    bool is_flag;        /* The rest is for those. */
    const char *read_by; /* the one way to start ZooKeeper that reads its variable, or NULL for all */
    bool overwritten;    /* a script has since given its variable another value */
};

/* In the order written. A zeroed one is empty and ready. */
struct properties {
    struct list all;
    size_t count;
};

#define PROPERTY_OF(at) CONTAINER_OF(at, struct property, link)

/* Both append. `name` and `where` are for messages. */
int properties_parse(struct properties *properties, const char *name, struct slice text, struct error *err);
int properties_add_flag(struct properties *properties, const char *where, const char *key, const char *value,
                        struct error *err);
/* The last with this key in any letter case, which is the one that counts; or NULL. */
struct property *properties_find(const struct properties *properties, const char *key);
void properties_free(struct properties *properties);

/* The part of the key that a message may show. After a mistyped separator the rest may be a secret value. */
struct slice property_shown_key(const char *key);
/* Takes the value's "#" for the start of a comment, and drops that. */
void property_cut_comment(struct property *property);
/* The next property with the same key in any letter case, or NULL. The last one counts. */
struct property *property_overrider(const struct property *property);
/* Puts "where: key" before the error's text, and returns its code. */
int property_blame(const struct property *property, struct error *err);
/* Records "where: key: " and the text, and returns EINVAL. */
#define PROPERTY_REJECT(property, err, ...) (error_invalid(err, __VA_ARGS__), property_blame(property, err))
