/* The calls that are `manage` requests: from a call's arguments to a request for each page, and from the
 * replies to an answer. The service decides who may see and order what, and audits the orders. */
#pragma once

#include "console/views.h"
#include "wire/tally.h"

struct console_manage {
    const json_t *arguments;
    struct manage_request request;
    struct slice path;
    struct buf tail;
    size_t pages;
    json_t *missing; /* the members that gave no full answer, as keys */
    struct session_list sessions;
    struct buf kept; /* those rows of the pages so far that the answer needs */
};

/* False unless that argument is text that holds a number. */
bool console_read_id(const json_t *arguments, const char *name, int base, uint64_t *id);

/* Returns what is wrong with the arguments, or NULL. Either way the caller frees it, and it borrows from
 * them.
 *
 *   sessions  {text, sort, id}: those whose id, address or user holds the text, or the one with that id
 *   paths     {path}: the busiest paths of a subtree
 *   sizes     {path}: its bytes and nodes, and those of its largest children
 *   history   {path, below, until}: its newest changes, or its subtree's, up to any such zxid
 *   past      {path, zxid or time}: the node as it was then; or with {children, from} a page of those
 *   evict     {id}
 *   lead, drain, undrain  {member} */
const char *console_manage_read(enum manage_kind kind, const json_t *arguments,
                                struct console_manage *manage);
void console_manage_free(struct console_manage *manage);

/* Lent until the reply is taken. */
struct wire_request console_manage_request(const struct console_manage *manage);
/* `reply` is the body of a reply without an error. NULL if there is another page to ask for. */
json_t *console_manage_take(struct console_manage *manage, const struct viewer *viewer, struct reader *reply);

/* The same body. The result points into it. */
struct manage_reply console_manage_decode(enum manage_kind kind, struct reader *reply);
json_t *console_manage_refusal(enum manage_kind kind, const struct manage_reply *reply);
