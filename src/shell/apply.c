#include "shell/apply.h"

#include "cmdline/system.h"
#include "shell/manage.h"
#include "shell/pipeline.h"
#include "shell/reply.h"
#include "shell/round.h"
#include "subtree/acl.h"

#include <inttypes.h>
#include <stdlib.h>

static bool check_sizes(const struct site *site, const struct subtree_plan *plan)
{
    struct round *round = round_new(site);
    bool ok = true;
    for (const struct subtree_write *write = plan->writes; ok && write < plan->writes + plan->count;
         write++) {
        pdk_op ops[SUBTREE_REQUESTS_MAX];
        size_t bytes = round_request_bytes(round, ops, round_make_ops(round, write, ops), write->acl);
        ok = bytes <= round_request_bytes_max(site) ||
             reply_refuse(
                 site->call,
                 "%s needs a request of %zu bytes, and the limit is %zu. If the servers take more, give "
                 "--max-request-bytes.",
                 ops[0].path, bytes, round_request_bytes_max(site));
        round_clear(round);
    }
    round_free(round);
    return ok;
}

/* Trials. A server judges a create's ACL and TTL before it looks for the parent, so one below a node that
 * does not exist tells whether they will do. */

static pdk_op make_trial(struct round *round, struct slice acl)
{
    char *path =
        must_format("/.paddock-trial-%08" PRIx32 "%08" PRIx32 "/a", system_random(), system_random());
    pdk_op op = pdk_op_of(PDK_OP_CREATE, text_list_add(&round->kept, path));
    round_give_acl(round, &op, acl);
    return op;
}

static pdk_status try_entry(const struct site *site, struct wire_acl entry, int64_t ttl_ms)
{
    struct round *round = round_new(site);
    struct buf acl = {0};
    subtree_acl_add(&acl, entry);
    pdk_op op = make_trial(round, buf_slice(&acl));
    op.ttl_ms = ttl_ms;
    pdk_status status = pdk_call(site->client, &op, call_deadline(site->call), NULL);
    buf_free(&acl);
    round_free(round);
    return status;
}

static bool refuse_write(const struct site *site, const struct subtree_write *write, const char *why)
{
    const struct subtree_node *node = write->pair->after;
    const char *path = text_list_add(&site->call->kept, subtree_path(site->path, node));
    return node->line ? reply_refuse(site->call, "%s, on line %zu: %s", path, node->line, why)
                      : reply_refuse(site->call, "%s: %s", path, why);
}

static bool check_ttls(const struct site *site, const struct subtree_plan *plan)
{
    for (const struct subtree_write *write = plan->writes; write < plan->writes + plan->count; write++) {
        if (subtree_makes_anew(write->pair) && write->pair->after->kind == SUBTREE_TTL) {
            struct wire_acl entry = {0, SLICE_LITERAL("world"), SLICE_LITERAL("anyone")};
            return try_entry(site, entry, 1) != PDK_UNIMPLEMENTED ||
                   refuse_write(site, write,
                                "the server takes no TTL node without extendedTypesEnabled=true");
        }
    }
    return true;
}

static int compare_acls(const void *left, const void *right)
{
    struct slice a = ((const struct subtree_write *)left)->acl,
                 b = ((const struct subtree_write *)right)->acl;
    return a.len != b.len ? (a.len > b.len) - (a.len < b.len) : memcmp(a.data, b.data, a.len);
}

static bool names_someone(struct slice acl)
{
    bool found = false;
    for (struct reader entries = subtree_acl_entries(acl); entries.left > 0;) {
        found |= !slice_is(wire_read_acl(&entries).scheme, "world");
    }
    return found;
}

static void note_invalid(void *first, size_t index, const pdk_result *result)
{
    *(size_t *)first = result->status == PDK_INVALID_ACL ? MIN(*(size_t *)first, index) : *(size_t *)first;
}

static bool check_acls(const struct site *site, const struct subtree_plan *plan)
{
    struct subtree_write *tried = must_alloc((plan->count + 1) * sizeof *tried);
    size_t count = 0, distinct = 0;
    for (size_t i = 0; i < plan->count; i++) {
        tried[count] = plan->writes[i];
        count += names_someone(plan->writes[i].acl);
    }
    qsort(tried, count, sizeof *tried, compare_acls);
    for (size_t i = 0; i < count; i++) {
        tried[distinct] = tried[i];
        distinct += distinct == 0 || compare_acls(&tried[distinct - 1], &tried[i]) != 0;
    }
    struct round *round = round_new(site);
    bool ok = true;
    for (size_t start = 0; ok && start < distinct; start += MULTI_PARTS_MAX) {
        size_t invalid = SIZE_MAX;
        while (round->request_count < MIN(distinct - start, MULTI_PARTS_MAX)) {
            round->requests[round->request_count] =
                make_trial(round, tried[start + round->request_count].acl);
            round->request_count++;
        }
        pipeline_run(site->client, round->requests, round->request_count, call_deadline(site->call),
                     note_invalid, &invalid);
        round_clear(round);
        ok = invalid == SIZE_MAX ||
             refuse_write(site, &tried[start + invalid],
                          "the server refuses this ACL: an id is malformed, or a scheme is not set up there");
    }
    round_free(round);
    free(tried);
    return ok;
}

/* With `for_good`, it makes that version active. */
static bool has_version_2(const struct site *site, bool for_good)
{
    struct call *call = site->call;
    struct manage_reply reply;
    return manage_try_on(call->shell, site->client, "/",
                         (struct manage_request){MANAGE_VERSION_2, .amount = for_good}, call_deadline(call),
                         &call->result, &reply) == PDK_OK &&
           reply.error == WIRE_OK;
}

/* This client's, as the server sees it. NULL if the server does not say, or takes it in no ACL. */
static const char *own_address(const struct site *site)
{
    pdk_op who = pdk_op_of(PDK_OP_WHO_AM_I, NULL);
    pdk_result *me = NULL;
    const char *address = NULL;
    bool answered = pdk_call(site->client, &who, call_deadline(site->call), &me) == PDK_OK;
    for (size_t i = 0; answered && i < me->acl_count; i++) {
        struct wire_acl entry = {0, slice_of_text(me->acl[i].scheme), slice_of_text(me->acl[i].id)};
        if (slice_is(entry.scheme, "ip") && try_entry(site, entry, 0) != PDK_INVALID_ACL) {
            address = text_list_add(&site->call->kept, must_strdup(me->acl[i].id));
        }
    }
    pdk_result_free(me);
    return address;
}

bool apply_prepare(const struct site *site, const struct subtree_changes *changes, bool is_undo,
                   struct subtree_plan *plan)
{
    bool gains = is_undo;
    for (size_t i = 0; i < changes->count; i++) {
        gains |= changes->pairs[i].skips > 0;
    }
    struct subtree_writer writer = {NULL, gains && has_version_2(site, false), .raises_first = is_undo};
    struct error err;
    int rc = subtree_plan(site->path, changes, writer, plan, &err);
    struct wire_acl own = {0, SLICE_LITERAL("auth"), SLICE_LITERAL("")};
    if (plan->made_acls.len > 0 && try_entry(site, own, 0) == PDK_INVALID_ACL) {
        writer.address = own_address(site);
        if (writer.address == NULL) {
            return reply_refuse(site->call,
                                "Some new ACLs would shut this client out before it is done. Log in "
                                "first: any --auth user:password will do.");
        }
        subtree_plan_free(plan);
        rc = subtree_plan(site->path, changes, writer, plan, &err);
    }
    return (rc == 0 || reply_refuse(site->call, "%s", err.text)) && check_sizes(site, plan) &&
           check_ttls(site, plan) && check_acls(site, plan);
}

static void explain_stop(const struct round *round, const struct subtree_plan *plan)
{
    struct call *call = round->site->call;
    pdk_status status = round->status;
    if (round->error) {
        (void)reply_fail_with(call, status, round->path, round->error);
    }
    if (status == PDK_BAD_VERSION || status == PDK_NODE_EXISTS || status == PDK_NO_NODE ||
        status == PDK_NOT_EMPTY) {
        reply_note(call, "Someone else has written there meanwhile, and that was not overwritten.");
    }
    if (!round->has_written) {
        reply_note(call, "Nothing was written.");
    } else if (plan->made_acls.len == 0) {
        reply_note(call, "Only a part was written. Run the command again to do the rest.");
    } else {
        reply_note(call,
                   "Only a part was written, and some ACLs may still have an entry that lets this client in. "
                   "Run the command again with --overwrite to do the rest.");
    }
}

bool apply_run(const struct site *site, const struct subtree_plan *plan)
{
    if (plan->needs_version_2 && !has_version_2(site, true)) {
        return reply_refuse(site->call,
                            "Version 2 could not be made active after all. Nothing was written, so "
                            "run the command again.");
    }
    struct round *round = round_new(site);
    bool ok = true;
    for (size_t i = 0; ok && i < plan->count; i++) {
        const struct subtree_write *write = &plan->writes[i];
        bool ends_stage = i + 1 == plan->count || write[1].stage != write->stage;
        for (int32_t left = write->kind == SUBTREE_WRITE_SKIP ? write->pair->skips : 1; ok && left > 0;
             left--) {
            pdk_op ops[SUBTREE_REQUESTS_MAX];
            size_t count = round_make_ops(round, write, ops);
            round_add(round, ops, count, round_request_bytes(round, ops, count, write->acl),
                      write->kind == SUBTREE_WRITE_ACL);
            if (round_is_full(round) || (ends_stage && left == 1)) {
                ok = call_goes_on(site->call) && round_send(round);
            }
        }
    }
    if (!ok) {
        explain_stop(round, plan);
    }
    round_free(round);
    return ok;
}
