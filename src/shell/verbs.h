/* The table of the shell's commands, and the function behind each. */
#pragma once

#include "shell/call.h"

/* In the order of `help`. The one after the last has no name. */
extern const struct verb verbs[];

const struct verb *verbs_find(const char *name);

/* nodes.c */
bool verb_create(struct call *call);
bool verb_delete(struct call *call);
bool verb_get(struct call *call);
bool verb_set(struct call *call);
bool verb_stat(struct call *call);
bool verb_ls(struct call *call);
bool verb_ls2(struct call *call);
bool verb_sync(struct call *call);
bool verb_get_ephemerals(struct call *call);
bool verb_count_descendants(struct call *call);

/* subtree.c */
bool verb_ls_recursive(struct call *call, pdk_watcher *watcher);
bool verb_tree(struct call *call);

/* deleteall.c */
bool verb_deleteall(struct call *call);

/* find.c */
bool verb_find(struct call *call);

/* transfer.c */
bool verb_dump(struct call *call);
bool verb_load(struct call *call);
bool verb_cp(struct call *call);
bool verb_diff(struct call *call);

/* node_history.c and undo.c */
bool verb_node_history(struct call *call);
bool verb_undo(struct call *call);

/* locks.c */
struct contender;
/* The findings about those contenders of the lock at `path`, lent until the next request. Null if the lock
 * has gone meanwhile, or the call failed, which the next one will tell. */
struct slice locks_ask_servers(struct call *call, const char *path, const struct contender *nodes,
                               size_t count);
bool verb_locks(struct call *call);

/* sessions.c, top.c and du.c */
bool verb_sessions(struct call *call);
bool verb_top(struct call *call);
bool verb_du(struct call *call);

/* orders.c */
bool verb_evict(struct call *call);
bool verb_leader(struct call *call);
bool verb_drain(struct call *call);
bool verb_undrain(struct call *call);

/* watches.c */
bool verb_add_watch(struct call *call);
bool verb_remove_watches(struct call *call);
bool verb_print_watches(struct call *call);

/* acl.c */
/* Points `op` at an ACL as users write it: scheme:id:perms[,...]. An id may hold colons. */
bool acl_take(struct call *call, const char *text, pdk_op *op);
bool verb_get_acl(struct call *call);
bool verb_set_acl(struct call *call);
bool verb_add_auth(struct call *call);
bool verb_who_am_i(struct call *call);

/* quota.c */
bool verb_set_quota(struct call *call);
bool verb_list_quota(struct call *call);
bool verb_delete_quota(struct call *call);

/* ensemble.c */
bool verb_config(struct call *call);
bool verb_reconfig(struct call *call);

/* control.c */
bool verb_connect(struct call *call);
bool verb_close(struct call *call);
bool verb_quit(struct call *call);
bool verb_history(struct call *call);
bool verb_version(struct call *call);
