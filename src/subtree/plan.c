#include "subtree/plan.h"

#include "subtree/acl.h"
#include "wire/lock_name.h"

#include <stdlib.h>

#define SHUT_ACL SLICE_LITERAL("\0\0\0\1\0\0\0\0\0\0\0\5world\0\0\0\6anyone")

/* What is worked out for each pair. */
struct acls {
    int32_t needed;              /* the permissions that the writer needs on it */
    struct slice final, working; /* null if the plan gives it no ACL */
    bool gets_numbered_child;
};

struct planner {
    const struct subtree_changes *changes;
    struct subtree_writer writer;
    struct acls *acls; /* by pair */
    struct buf writes;
    bool needs_version_2;
};

/* A node that is made anew keeps its ACL unless another is stated. */
static struct slice own_acl(const struct subtree_pair *pair)
{
    return pair->after->acl.data || !pair->before ? pair->after->acl : pair->before->acl;
}

/* NULL if nothing stands in the way. */
static const char *obstacle(const struct subtree_pair *pair)
{
    bool is_remade = pair->aspects & SUBTREE_KIND;
    if (pair->action == SUBTREE_UNREADABLE) {
        return "it may not be read, so there is no telling what a change would overwrite";
    }
    if (is_remade && pair->before->kind == SUBTREE_EPHEMERAL) {
        return "an ephemeral node has that path";
    }
    if (is_remade && pair->before->stat.child_count > 0) {
        return "it is of another kind or has another TTL, and cannot be made anew while it has children";
    }
    if (pair->action == SUBTREE_CREATE && pair->parent && pair->parent->before &&
        pair->parent->before->kind == SUBTREE_EPHEMERAL) {
        return "its parent is ephemeral";
    }
    if ((subtree_makes_anew(pair) || (pair->aspects & SUBTREE_ACL)) && subtree_acl_is_masked(own_acl(pair))) {
        return "its ACL has a digest whose hash is hidden from those without ADMIN permission";
    }
    return NULL;
}

static int check(const char *top, const struct subtree_changes *changes, bool has_version_2,
                 struct error *err)
{
    int64_t skips = 0;
    for (const struct subtree_pair *pair = changes->pairs; pair < changes->pairs + changes->count; pair++) {
        const char *why = obstacle(pair);
        skips += has_version_2 ? 0 : pair->skips;
        if (why || skips > SUBTREE_SKIPS_MAX) {
            char *path = subtree_path(top, subtree_either(pair));
            int rc = why ? error_invalid(err, "%s: %s", path, why)
                         : error_invalid(err,
                                         "%s: the sequence counters would have to pass over more than %d "
                                         "numbers, each with a write; leave the counters out",
                                         path, SUBTREE_SKIPS_MAX);
            free(path);
            return rc;
        }
    }
    return 0;
}

static struct acls *acls_of(const struct planner *planner, const struct subtree_pair *pair)
{
    return &planner->acls[pair - planner->changes->pairs];
}

static void note_needs(const struct planner *planner, const struct subtree_pair *pair)
{
    struct acls *own = acls_of(planner, pair);
    struct acls *above = pair->parent ? acls_of(planner, pair->parent) : &(struct acls){0};
    bool is_made = subtree_makes_anew(pair);
    if (is_made || (pair->aspects & SUBTREE_ACL)) {
        own->final = own_acl(pair).data ? own_acl(pair) : above->final;
    }
    bool has_version_2 = planner->writer.has_version_2;
    if (!is_made && (pair->aspects & SUBTREE_DATA)) {
        own->needed |= WIRE_PERM_WRITE | (has_version_2 ? WIRE_PERM_ADMIN : 0);
    }
    own->needed |= pair->skips > 0 && !has_version_2 ? WIRE_PERM_CREATE | WIRE_PERM_DELETE : 0;
    above->gets_numbered_child |= is_made && lock_name_number(slice_of_text(pair->after->path)) >= 0;
    above->needed |= (is_made ? WIRE_PERM_CREATE : 0) |
                     (pair->action == SUBTREE_DELETE || (is_made && pair->before) ? WIRE_PERM_DELETE : 0);
}

static int32_t final_counter(const struct subtree_pair *pair)
{
    return MAX(pair->after ? pair->after->next_sequence : 0, pair->before ? pair->before->next_sequence : 0);
}

/* Whether a raiseCounter is due in that stage. One that only its children's creates would raise has never
 * given out a number, unless one of those has it. */
static bool raises_in(const struct planner *planner, enum subtree_stage stage,
                      const struct subtree_pair *pair)
{
    if (!planner->writer.has_version_2 || pair->after == NULL) {
        return false;
    }
    const struct subtree_node *node = subtree_makes_anew(pair) ? pair->after : pair->before;
    if (!planner->writer.raises_first || node->kind == SUBTREE_CONTAINER) {
        return stage == SUBTREE_STAGE_DELETES && pair->skips > 0;
    }
    return stage == SUBTREE_STAGE_NODES && (pair->skips > 0 || acls_of(planner, pair)->gets_numbered_child) &&
           final_counter(pair) > (subtree_makes_anew(pair) ? 0 : node->next_sequence);
}

/* An ACL is set before the data, and history would show the old data for good to whoever it let read. */
static void choose_working_acl(const struct subtree_pair *pair, struct acls *acls, const char *address,
                               struct subtree_plan *plan)
{
    struct buf acl = {0};
    bool hides = pair->aspects & SUBTREE_ACL && pair->aspects & SUBTREE_DATA && !subtree_makes_anew(pair) &&
                 subtree_acl_without_new_readers(pair->before->acl, acls->final, &acl);
    acls->needed |= hides ? WIRE_PERM_ADMIN : 0;
    bool lets_in = acls->final.data && (acls->needed & ~subtree_acl_anyone_may(acls->final)) != 0;
    acls->working = acls->final;
    if (!hides && !lets_in) {
        return;
    }
    if (!hides) {
        buf_put_slice(&acl, acls->final);
    }
    if (lets_in) {
        struct wire_acl logins = {WIRE_PERM_ALL, SLICE_LITERAL("auth"), SLICE_LITERAL("")};
        struct wire_acl host = {acls->needed | WIRE_PERM_ADMIN, SLICE_LITERAL("ip"), slice_of_text(address)};
        subtree_acl_add(&acl, address ? host : logins);
    }
    acls->working = buf_slice(&acl);
    buf_put(&plan->made_acls, &acls->working, sizeof acls->working);
}

static void add_if(struct planner *planner, bool is_due, struct subtree_write write)
{
    write.checks_czxid = planner->writer.has_version_2 && write.pair->before &&
                         (write.kind == SUBTREE_WRITE_REPLACE || write.kind == SUBTREE_WRITE_DATA ||
                          write.kind == SUBTREE_WRITE_DELETE);
    planner->needs_version_2 |= is_due && (write.checks_czxid || write.kind == SUBTREE_WRITE_RAISE);
    buf_put(&planner->writes, &write, is_due ? sizeof write : 0);
}

static void add_writes(struct planner *planner, enum subtree_stage stage, const struct subtree_pair *pair)
{
    const struct acls *acls = acls_of(planner, pair);
    const struct wire_stat *stat = pair->before ? &pair->before->stat : &(struct wire_stat){0};
    bool is_made = subtree_makes_anew(pair);
    switch (stage) {
    case SUBTREE_STAGE_ACLS:
        add_if(
            planner, !is_made && acls->final.data,
            (struct subtree_write){stage, SUBTREE_WRITE_ACL, pair, acls->working, .version = stat->aversion});
        break;
    case SUBTREE_STAGE_NODES:
        add_if(planner, is_made || (pair->aspects & SUBTREE_DATA),
               (struct subtree_write){stage,
                                      !is_made       ? SUBTREE_WRITE_DATA
                                      : pair->before ? SUBTREE_WRITE_REPLACE
                                                     : SUBTREE_WRITE_CREATE,
                                      pair, acls->working, .version = stat->version});
        break;
    case SUBTREE_STAGE_DELETES: /* A container must have its children before a skip makes it look used. */
        add_if(planner, pair->skips > 0 && !planner->writer.has_version_2,
               (struct subtree_write){stage, SUBTREE_WRITE_SKIP, .pair = pair});
        add_if(planner, pair->action == SUBTREE_DELETE,
               (struct subtree_write){stage, SUBTREE_WRITE_DELETE, pair, .version = stat->version});
        break;
    case SUBTREE_STAGE_CLOSING:
        add_if(planner, acls->working.data != acls->final.data,
               (struct subtree_write){stage, SUBTREE_WRITE_ACL, pair, acls->final,
                                      .version = is_made ? 0 : (int32_t)((uint32_t)stat->aversion + 1)});
        break;
    }
    add_if(planner, raises_in(planner, stage, pair),
           (struct subtree_write){stage, SUBTREE_WRITE_RAISE, pair, .version = final_counter(pair)});
}

int subtree_plan(const char *top, const struct subtree_changes *changes, struct subtree_writer writer,
                 struct subtree_plan *plan, struct error *err)
{
    *plan = (struct subtree_plan){0};
    if (check(top, changes, writer.has_version_2, err)) {
        return err->code;
    }
    size_t count = changes->count;
    struct planner planner = {changes, writer, .acls = must_zalloc((count + 1) * sizeof(struct acls))};
    buf_grow(&planner.writes, sizeof *plan->writes); /* so that an empty plan has an array too */
    for (size_t i = 0; i < count; i++) {
        note_needs(&planner, &changes->pairs[i]);
    }
    for (size_t i = 0; i < count; i++) {
        bool raises = raises_in(&planner, SUBTREE_STAGE_NODES, &changes->pairs[i]) ||
                      raises_in(&planner, SUBTREE_STAGE_DELETES, &changes->pairs[i]);
        planner.acls[i].needed |= raises ? WIRE_PERM_ADMIN : 0;
        choose_working_acl(&changes->pairs[i], &planner.acls[i], writer.address, plan);
    }
    for (enum subtree_stage stage = SUBTREE_STAGE_ACLS; stage <= SUBTREE_STAGE_CLOSING; stage++) {
        for (size_t i = 0; i < count; i++) {
            add_writes(&planner, stage, &changes->pairs[stage == SUBTREE_STAGE_DELETES ? count - 1 - i : i]);
        }
    }
    plan->writes = (struct subtree_write *)(void *)planner.writes.data;
    plan->count = planner.writes.len / sizeof *plan->writes;
    plan->needs_version_2 = planner.needs_version_2;
    free(planner.acls);
    return 0;
}

void subtree_plan_free(struct subtree_plan *plan)
{
    for (struct reader in = reader_of(buf_slice(&plan->made_acls)); in.left > 0;) {
        struct slice acl;
        reader_copy(&in, &acl, sizeof acl);
        free((void *)acl.data);
    }
    buf_free(&plan->made_acls);
    free(plan->writes);
}

char *subtree_write_target(const char *top, const struct subtree_write *write)
{
    char *path = subtree_path(top, subtree_either(write->pair));
    if (write->kind != SUBTREE_WRITE_SKIP) {
        return path;
    }
    char *child = must_format("%s/" SUBTREE_SKIP_NAME, path[1] ? path : "");
    free(path);
    return child;
}

size_t subtree_requests(const struct subtree_write *write, struct slice target,
                        struct wire_request requests[SUBTREE_REQUESTS_MAX])
{
    static const int32_t opcodes[][2] = {
        [SUBTREE_WRITE_CREATE] = {WIRE_CREATE2},      [SUBTREE_WRITE_REPLACE] = {WIRE_DELETE, WIRE_CREATE2},
        [SUBTREE_WRITE_DATA] = {WIRE_SET_DATA},       [SUBTREE_WRITE_SKIP] = {WIRE_CREATE2, WIRE_DELETE},
        [SUBTREE_WRITE_ACL] = {WIRE_SET_ACL},         [SUBTREE_WRITE_DELETE] = {WIRE_DELETE},
        [SUBTREE_WRITE_RAISE] = {WIRE_RAISE_COUNTER},
    };
    bool is_skip = write->kind == SUBTREE_WRITE_SKIP;
    const struct subtree_node *node = is_skip ? &(struct subtree_node){0} : subtree_either(write->pair);
    size_t count = 0;
    if (write->checks_czxid) {
        requests[count++] =
            (struct wire_request){WIRE_CHECK_CZXID, target, .czxid = write->pair->before->stat.czxid};
    }
    for (size_t i = 0; i < 2 && opcodes[write->kind][i] != 0; i++) {
        struct wire_request *request = &requests[count++];
        *request = (struct wire_request){opcodes[write->kind][i], target, .version = write->version};
        bool creates = request->opcode == WIRE_CREATE2;
        request->data = creates || request->opcode == WIRE_SET_DATA ? node->data : SLICE_NULL;
        request->acl =
            creates || request->opcode == WIRE_SET_ACL ? (is_skip ? SHUT_ACL : write->acl) : SLICE_NULL;
        if (creates && node->kind == SUBTREE_CONTAINER) {
            request->opcode = WIRE_CREATE_CONTAINER;
            request->flags = WIRE_CONTAINER;
        } else if (creates && node->kind == SUBTREE_TTL) {
            request->opcode = WIRE_CREATE_TTL;
            request->flags = WIRE_TTL;
            request->ttl_ms = node->ttl_ms;
        }
    }
    return count;
}
