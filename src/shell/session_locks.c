#include "shell/session_locks.h"

#include "client/extend.h"
#include "recipes/listing.h"
#include "shell/reply.h"
#include "shell/verbs.h"
#include "wire/lock_search.h"
#include "wire/path.h"

#include <stdlib.h>

struct lead {
    const char *path;
    struct locking_session *owner;
};

struct search {
    struct listing listing; /* first, since the search's functions get this */
    struct call *call;
    struct locking_session *sessions;
    struct lead *leads; /* by path */
    size_t count, lead_count;
};

static int compare_leads(const void *left, const void *right)
{
    return strcmp(((const struct lead *)left)->path, ((const struct lead *)right)->path);
}

static int compare_id(const void *id, const void *session)
{
    uint64_t a = *(const uint64_t *)id, b = (uint64_t)((const struct locking_session *)session)->row->id;
    return (a > b) - (a < b);
}

static void add_lock(struct text_list *locks, const char *path)
{
    if (locks->count == 0 || strcmp(locks->all[locks->count - 1], path) != 0) {
        text_list_add(locks, must_strdup(path));
    }
}

/* The waiters of a simple lock have no nodes. */
static void add_watchers(struct search *search, const struct contention *lock)
{
    struct findings findings;
    (void)findings_decode(locks_ask_servers(search->call, lock->path, lock->all, 1), &findings);
    struct fact_range waiters = findings_about(&findings, FACT_WAITER, 0);
    for (const struct fact *fact = waiters.first; fact < waiters.end; fact++) {
        struct locking_session *waiter =
            bsearch(&fact->waiter_session_id, search->sessions, search->count, sizeof *waiter, compare_id);
        if (waiter) {
            add_lock(&waiter->waits, lock->path);
        }
    }
    uint64_t total = findings_sum(&findings, FACT_WAITER_COUNT, 0);
    if (total > (uint64_t)(waiters.end - waiters.first)) {
        reply_note(search->call, "%s has more waiters than the servers name.", lock->path);
    }
    findings_free(&findings);
}

static void on_lock(void *arg, const struct contention *lock)
{
    struct search *search = arg;
    for (const struct contender *node = lock->all; node < lock->all + lock->count; node++) {
        const struct lead *lead = bsearch(&(struct lead){.path = node->path}, search->leads,
                                          search->lead_count, sizeof *lead, compare_leads);
        if (lead) {
            add_lock(node->holds ? &lead->owner->holds : &lead->owner->waits, lock->path);
        }
    }
    if (lock->kind == LOCK_KIND_SIMPLE) {
        add_watchers(search, lock);
    }
}

static void gather_leads(struct search *search)
{
    struct buf leads = {0};
    (void)buf_grow(&leads, sizeof(struct lead)); /* So that even an empty array has an address. */
    for (struct locking_session *owner = search->sessions; owner < search->sessions + search->count;
         owner++) {
        for (struct reader in = reader_of(owner->row->lock_nodes); in.left > 0;) {
            struct slice path = shell_own_path(search->call->shell, reader_sized(&in));
            owner->is_partial |= path.data == NULL;
            if (path.data) {
                struct lead lead = {text_list_add(&search->call->kept, must_format("%.*s", SLICE_ARGS(path))),
                                    owner};
                buf_put(&leads, &lead, sizeof lead);
            }
        }
    }
    search->leads = (struct lead *)(void *)leads.data;
    search->lead_count = leads.len / sizeof *search->leads;
    qsort(search->leads, search->lead_count, sizeof *search->leads, compare_leads);
}

bool session_locks_find(struct call *call, struct locking_session *sessions, size_t count)
{
    struct search search = {{.client = call->shell->session.client}, call, sessions, .count = count};
    gather_leads(&search);
    struct lock_search locks = {listing_source(&search.listing), .found = on_lock};
    struct slice forbidden = SLICE_NULL; /* the last folder that could not be read */
    bool ok = true;
    for (const struct lead *lead = search.leads; ok && lead < search.leads + search.lead_count; lead++) {
        struct slice path = slice_of_text(lead->path);
        search.listing.deadline = call_deadline(call);
        if (!lock_search_try(&locks, path, true, true)) {
            forbidden = wire_path_parent(path);
            ok = search.listing.status == PDK_NO_AUTH || reply_fail(call, search.listing.status, lead->path);
        }
        lead->owner->is_partial |= slice_equal(forbidden, wire_path_parent(path));
        ok = ok && call_goes_on(call);
    }
    lock_search_free(&locks);
    free(search.leads);
    return ok;
}
