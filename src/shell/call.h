/* One use of a command: its words, checked against what the command takes, and its requests. */
#pragma once

#include "cmdline/text_list.h"
#include "shell/shell.h"

#include <jansson.h>

struct call;

enum {
    VERB_PATH = 1 << 0,    /* its first operand must be a valid path */
    VERB_OFFLINE = 1 << 1, /* it needs no session, or calls call_connect itself */
    VERB_MANAGES = 1 << 2, /* as a lone command, it can reach a drained server */
};

/* The shell's commands are called verbs here, to tell them from the program's. */
struct verb {
    const char *name;
    const char *usage;
    const char *summary;
    /* Names with spaces between. "v:" takes a value; "add+" takes one, and may be repeated. */
    const char *flags;
    size_t operands_min, operands_max;
    unsigned traits;
    /* False once it has said why it failed, as for every function that takes a call. */
    bool (*run)(struct call *call);
};

struct call {
    struct shell *shell;
    const struct verb *verb;
    bool json;
    json_t *object; /* the result so far, with --json */
    struct call_flag {
        struct slice name;
        const char *value; /* "" if it takes none */
    } flags[WORDS_MAX];
    size_t flag_count;
    const char *operands[WORDS_MAX]; /* NULL past the last */
    size_t operand_count;

    /* These are freed when the command ends. */
    pdk_result *result;    /* of its last request; NULL if that failed */
    struct buf data, acl;  /* what its request carries */
    struct text_list kept; /* any other texts that it needs until then */
};

/* Flags may be joined (-es) and may follow operands, until "--". */
bool call_parse(struct call *call, const struct words *words);
bool call_refuse_surplus(struct call *call);

/* The flag's value, or NULL if it was not given. */
const char *call_flag(const struct call *call, const char *name);

bool call_check_path(struct call *call, const char *path, bool sequential);
/* False, with no complaint, if `text` is no such number. */
bool call_parse_number(const char *text, int base, int64_t min, int64_t max, int64_t *number);
/* `what` names the number in a complaint. A NULL `text` leaves `*number` as it is. */
bool call_number(struct call *call, const char *what, const char *text, int64_t min, int64_t max,
                 int64_t *number);
/* The words that a verb's usage gives a flag, as in "[-sort bytes|nodes]". Null if it has no such choice. */
struct slice verb_choices(const struct verb *verb, const char *flag);
/* The place of the flag's value among those. Without the flag, `*index` stays as it is. */
bool call_choice(struct call *call, const char *flag, size_t *index);
/* From -v or, as in 3.4, from the operand at `operand_index`. Without either, any version. */
bool call_version(struct call *call, size_t operand_index, int32_t *version);

/* Opens the session of a lone command. False if there is none. */
bool call_connect(struct call *call);
/* For a request made now, to any ensemble. */
pdk_deadline call_deadline(const struct call *call);
/* False, and says so, after Ctrl-C. */
bool call_goes_on(struct call *call);
/* Whether a delete of that many nodes may go ahead. It asks a person if they are many, unless there is a -y.
 */
bool call_may_delete(struct call *call, const char *path, int64_t count);

/* Runs `op`, and replaces the call's result. */
pdk_status call_try(struct call *call, const pdk_op *op);
/* The same, and reports a failure. */
bool call_do(struct call *call, const pdk_op *op);
/* The same for an op that has only a path, which may be NULL. */
bool call_plain(struct call *call, pdk_op_kind kind, const char *path);
/* A plain op to which a missing node is no failure: the result is then NULL. */
bool call_if_there(struct call *call, pdk_op_kind kind, const char *path);
/* The end of many commands: gives the result's Stat if there is a -s, and gives true. */
bool call_end(struct call *call);
