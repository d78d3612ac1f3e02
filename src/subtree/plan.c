#include "subtree/plan.h"

#include "subtree/acl.h"

#include <stdlib.h>

/* What is worked out for each pair. */
struct acls {
    int32_t needed;              /* the permissions that the writer needs on it */
    struct slice final, working; /* null if the plan gives it no ACL */
};

struct planner {
    const struct subtree_changes *changes;
    struct acls *acls; /* by pair */
    struct buf writes;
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

static int check(const char *top, const struct subtree_changes *changes, struct error *err)
{
    int64_t skips = 0;
    for (const struct subtree_pair *pair = changes->pairs; pair < changes->pairs + changes->count; pair++) {
        const char *why = obstacle(pair);
        skips += pair->skips;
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
    own->needed |= (!is_made && (pair->aspects & SUBTREE_DATA) ? WIRE_PERM_WRITE : 0) |
                   (pair->skips > 0 ? WIRE_PERM_CREATE | WIRE_PERM_DELETE : 0);
    above->needed |= (is_made ? WIRE_PERM_CREATE : 0) |
                     (pair->action == SUBTREE_DELETE || (is_made && pair->before) ? WIRE_PERM_DELETE : 0);
}

static void choose_working_acl(struct acls *acls, bool has_identity, struct subtree_plan *plan)
{
    acls->working = acls->final;
    if (acls->final.data == NULL || (acls->needed & ~subtree_acl_anyone_may(acls->final)) == 0) {
        return;
    }
    struct buf acl = {0};
    buf_put_slice(&acl, acls->final);
    subtree_acl_add(&acl, has_identity
                              ? (struct wire_acl){WIRE_PERM_ALL, SLICE_LITERAL("auth"), SLICE_LITERAL("")}
                              : (struct wire_acl){acls->needed | WIRE_PERM_ADMIN, SLICE_LITERAL("world"),
                                                  SLICE_LITERAL("anyone")});
    acls->working = buf_slice(&acl);
    buf_put(&plan->made_acls, &acls->working, sizeof acls->working);
}

static void add_if(struct planner *planner, bool is_due, struct subtree_write write)
{
    buf_put(&planner->writes, &write, is_due ? sizeof write : 0);
}

static void add_writes(struct planner *planner, enum subtree_stage stage, const struct subtree_pair *pair)
{
    const struct acls *acls = acls_of(planner, pair);
    const struct wire_stat *stat = pair->before ? &pair->before->stat : &(struct wire_stat){0};
    bool is_made = subtree_makes_anew(pair);
    switch (stage) {
    case SUBTREE_STAGE_ACLS:
        add_if(planner, !is_made && acls->final.data,
               (struct subtree_write){stage, SUBTREE_WRITE_ACL, pair, acls->working, stat->aversion});
        break;
    case SUBTREE_STAGE_NODES:
        add_if(planner, is_made || (pair->aspects & SUBTREE_DATA),
               (struct subtree_write){stage,
                                      !is_made       ? SUBTREE_WRITE_DATA
                                      : pair->before ? SUBTREE_WRITE_REPLACE
                                                     : SUBTREE_WRITE_CREATE,
                                      pair, acls->working, stat->version});
        break;
    case SUBTREE_STAGE_DELETES: /* A container must have its children before a skip makes it look used. */
        add_if(planner, pair->skips > 0, (struct subtree_write){stage, SUBTREE_WRITE_SKIP, .pair = pair});
        add_if(planner, pair->action == SUBTREE_DELETE,
               (struct subtree_write){stage, SUBTREE_WRITE_DELETE, pair, .version = stat->version});
        break;
    case SUBTREE_STAGE_CLOSING:
        add_if(planner, acls->working.data != acls->final.data,
               (struct subtree_write){stage, SUBTREE_WRITE_ACL, pair, acls->final,
                                      is_made ? 0 : (int32_t)((uint32_t)stat->aversion + 1)});
        break;
    }
}

int subtree_plan(const char *top, const struct subtree_changes *changes, bool has_identity,
                 struct subtree_plan *plan, struct error *err)
{
    *plan = (struct subtree_plan){0};
    if (check(top, changes, err)) {
        return err->code;
    }
    size_t count = changes->count;
    struct planner planner = {changes, .acls = must_zalloc((count + 1) * sizeof(struct acls))};
    buf_grow(&planner.writes, sizeof *plan->writes); /* so that an empty plan has an array too */
    for (size_t i = 0; i < count; i++) {
        note_needs(&planner, &changes->pairs[i]);
    }
    for (size_t i = 0; i < count; i++) {
        choose_working_acl(&planner.acls[i], has_identity, plan);
    }
    for (enum subtree_stage stage = SUBTREE_STAGE_ACLS; stage <= SUBTREE_STAGE_CLOSING; stage++) {
        for (size_t i = 0; i < count; i++) {
            add_writes(&planner, stage, &changes->pairs[stage == SUBTREE_STAGE_DELETES ? count - 1 - i : i]);
        }
    }
    plan->writes = (struct subtree_write *)(void *)planner.writes.data;
    plan->count = planner.writes.len / sizeof *plan->writes;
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
