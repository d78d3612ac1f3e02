#include "recipes/claim.h"

#include <inttypes.h>
#include <stdio.h>

enum { TAKE_PARTS_MAX = 8 };

/* FNV-1a, on which all owners must agree. Two paths with one hash merely cost each other their claims. */
static uint64_t hash_more(uint64_t hash, struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        hash = (hash ^ text.data[i]) * 0x100000001b3;
    }
    return hash;
}

void claim_init(struct claim *claim, struct agent *agent, const char *path, void *arg)
{
    *claim = (struct claim){.agent = agent, .path = path, .arg = arg};
    uint64_t hash = hash_more(0xcbf29ce484222325, client_prefix(agent->client));
    hash = hash_more(hash, slice_of_text(path[1] ? path : ""));
    (void)snprintf(claim->container, sizeof claim->container, CLIENT_CLAIMS "%016" PRIx64, hash);
}

static pdk_op claim_op(pdk_op_kind kind, const char *path, unsigned flags)
{
    static const pdk_acl open_acl = {PDK_PERM_ALL, "world", "anyone"};
    pdk_op op = pdk_op_of(kind, path);
    op.flags = CLIENT_ABSOLUTE | flags;
    op.acl = &open_acl;
    op.acl_count = 1;
    return op;
}

/* False if `name` is not as long as a mark. */
static bool name_claim(const struct claim *claim, const char *name, char path[CLAIM_PATH_BYTES])
{
    return snprintf(path, CLAIM_PATH_BYTES, "%s/%s", claim->container, name) == CLAIM_PATH_BYTES - 1;
}

/* Taking the node. */

static void send_take(struct claim *claim);

static void on_container_listed(void *arg, const pdk_result *result)
{
    struct claim *claim = arg;
    claim->container_exists = result->status == PDK_OK;
    claim->stale[0] = '\0';
    if (result->status == PDK_NO_AUTH || result->name_count > 1 ||
        (result->name_count == 1 && !name_claim(claim, result->names[0], claim->stale))) {
        claim->may_claim = false; /* Another client has changed the claim. */
    } else if (result->status != PDK_OK && result->status != PDK_NO_NODE) {
        claim->answered(claim->arg, result);
        return;
    }
    send_take(claim);
}

static void on_taken(void *arg, const pdk_result *whole)
{
    struct claim *claim = arg;
    size_t index;
    const pdk_result *result = recipe_failed_part(whole, &index);
    pdk_status status = result->status;
    claim->held = claim->may_claim && (status == PDK_OK || status == PDK_OUTCOME_UNKNOWN);
    if (status == PDK_OK) {
        claim->answered(claim->arg, whole->part_count ? whole->parts[claim->first_claim_part - 1] : whole);
    } else if (index >= claim->first_claim_part &&
               (status == PDK_NODE_EXISTS || status == PDK_NO_NODE || status == PDK_NOT_EMPTY)) {
        pdk_op list = claim_op(PDK_OP_CHILDREN, claim->container, 0);
        agent_submit(claim->agent, &list, claim->deadline, on_container_listed, claim);
    } else if (index >= claim->first_claim_part) {
        claim->may_claim = false;
        send_take(claim);
    } else if (index > claim->replaces && status == PDK_NO_AUTH) {
        claim->may_set = false;
        send_take(claim);
    } else {
        claim->answered(claim->arg, result);
    }
}

static void send_take(struct claim *claim)
{
    pdk_op parts[TAKE_PARTS_MAX];
    size_t count = 0;
    if (claim->replaces) {
        parts[count] = pdk_op_of(PDK_OP_DELETE, claim->path);
        parts[count++].version = claim->replaced_version;
    }
    parts[count] = pdk_op_of(PDK_OP_CREATE, claim->path);
    parts[count++].flags = PDK_EPHEMERAL;
    /* An old owner without a claim goes by the version alone, so ours must differ. */
    int sets = !claim->may_set ? 0 : claim->replaces && claim->replaced_version == 1 ? 2 : 1;
    for (int i = 0; i < sets; i++) {
        parts[count++] = pdk_op_of(PDK_OP_SET, claim->path);
    }
    parts[count - 1].data = claim->data.data;
    parts[count - 1].data_len = claim->data.len;

    claim->first_claim_part = count;
    if (claim->may_claim) {
        if (claim->stale[0]) {
            parts[count++] = claim_op(PDK_OP_DELETE, claim->stale, 0);
        }
        /* Making the container anew proves that it holds no other claim. */
        if (claim->container_exists) {
            parts[count++] = claim_op(PDK_OP_DELETE, claim->container, 0);
        }
        parts[count++] = claim_op(PDK_OP_CREATE, claim->container, PDK_CONTAINER);
        parts[count++] = claim_op(PDK_OP_CREATE, claim->node, PDK_EPHEMERAL);
    }
    agent_submit_all(claim->agent, parts, count, claim->deadline, on_taken, claim);
}

void claim_take(struct claim *claim, struct slice data, const pdk_stat *replaced, pdk_deadline deadline,
                pdk_result_cb answered)
{
    struct mark mark;
    claim->may_claim = name_draw_mark(&mark) && name_claim(claim, mark.text, claim->node);
    claim->may_set = true;
    claim->held = claim->container_exists = false;
    claim->stale[0] = '\0';
    claim->data = data;
    claim->replaces = replaced != NULL;
    claim->replaced_version = replaced ? replaced->version : 0;
    claim->deadline = deadline;
    claim->answered = answered;
    send_take(claim);
}

/* Writing to it. */

static void on_written(void *arg, const pdk_result *whole)
{
    struct claim *claim = arg;
    size_t index;
    pdk_result result = *recipe_failed_part(whole, &index);
    if (index > 0) {
        claim_drop(claim);
        result.status = PDK_BAD_VERSION;
    } else if (result.status == PDK_OK && whole->part_count > 0) {
        result = *whole->parts[0];
        claim->held = whole->part_count == 2; /* A delete has a third part. */
    }
    claim->answered(claim->arg, &result);
}

void claim_write(struct claim *claim, const pdk_op *op, pdk_result_cb answered)
{
    bool deletes = op->kind == PDK_OP_DELETE;
    pdk_op parts[] = {*op, claim_op(deletes ? PDK_OP_DELETE : PDK_OP_CHECK, claim->node, 0),
                      claim_op(PDK_OP_DELETE, claim->container, 0)};
    claim->answered = answered;
    agent_submit_all(claim->agent, parts, !claim->held ? 1 : deletes ? 3 : 2, PDK_FOREVER, on_written, claim);
}

/* If this request is lost, the claim goes with the session, or when the next owner comes. */
void claim_drop(struct claim *claim)
{
    if (claim->held) {
        claim->held = false;
        pdk_op op = claim_op(PDK_OP_DELETE, claim->node, 0);
        (void)client_urgent_submit(claim->agent->client, &op, PDK_FOREVER, NULL, NULL);
    }
}
