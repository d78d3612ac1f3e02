/* Who may do what: ACLs and identities. */
#include "shell/acl.h"

#include "shell/reply.h"
#include "shell/verbs.h"
#include "shell/walk.h"

#include <stdlib.h>

static const char PERM_LETTERS[] = "cdrwa";
static const int32_t PERM_BITS[] = {PDK_PERM_CREATE, PDK_PERM_DELETE, PDK_PERM_READ, PDK_PERM_WRITE,
                                    PDK_PERM_ADMIN};

static bool parse_entry(struct call *call, char *text, pdk_acl *entry)
{
    char *first = strchr(text, ':');
    char *last = strrchr(text, ':');
    if (first == last) {
        return reply_refuse(call, "%s does not have the form scheme:id:perm", text);
    }
    *first = *last = '\0';
    *entry = (pdk_acl){.scheme = text, .id = first + 1};
    for (const char *letter = last + 1; *letter; letter++) {
        const char *known = strchr(PERM_LETTERS, *letter);
        if (!known) {
            return reply_refuse(call, "Unknown perm type: %c", *letter);
        }
        entry->perms |= PERM_BITS[known - PERM_LETTERS];
    }
    return true;
}

bool acl_take(struct call *call, const char *text, struct acl_list *storage, pdk_op *op)
{
    storage->text = must_strdup(text);
    storage->entries = must_alloc((strlen(text) / 2 + 1) * sizeof *storage->entries);
    op->acl = storage->entries;
    char *rest = storage->text;
    do {
        if (!parse_entry(call, strsep(&rest, ","), &storage->entries[op->acl_count++])) {
            return false;
        }
    } while (rest && *rest);
    return true;
}

void acl_free(struct acl_list *storage)
{
    free(storage->text);
    free(storage->entries);
}

static void reply_entry(struct call *call, const pdk_acl *entry)
{
    char perms[sizeof PERM_LETTERS] = "";
    for (size_t i = 0, count = 0; i < ARRAY_COUNT(PERM_BITS); i++) {
        if (entry->perms & PERM_BITS[i]) {
            perms[count++] = PERM_LETTERS[i];
        }
    }
    reply_text(call, "'%s,'%s\n: %s\n", entry->scheme, entry->id, perms);
    reply_item(call, "acl",
               json_pack("{s:o, s:o, s:s}", "scheme", output_json_text(entry->scheme), "id",
                         output_json_text(entry->id), "perms", perms));
}

bool verb_get_acl(struct call *call)
{
    pdk_op op = pdk_op_of(PDK_OP_GET_ACL, call->operands[0]);
    pdk_result *result;
    if (!call_do(call, &op, &result)) {
        return false;
    }
    for (size_t i = 0; i < result->acl_count; i++) {
        reply_entry(call, &result->acl[i]);
    }
    return call_end(call, result);
}

/* A node's children were listed before this, so an ACL that shuts us out does not stop the walk. */
static enum walk_next set_acl_of_node(struct walk *walk, struct walk_node *node)
{
    pdk_op op = *(const pdk_op *)walk->arg;
    op.path = node->path;
    pdk_status status = call_try(walk->call, &op, NULL);
    return status == PDK_OK || status == PDK_NO_NODE ? WALK_INTO : walk_fail(walk, status, node->path);
}

bool verb_set_acl(struct call *call)
{
    pdk_op op = pdk_op_of(PDK_OP_SET_ACL, call->operands[0]);
    struct acl_list acl = {0};
    pdk_result *result;
    bool ok = call_version(call, 2, &op.version) && acl_take(call, call->operands[1], &acl, &op);
    if (ok && call_flag(call, "R")) {
        ok = walk_run(&(struct walk){.call = call, .visit = set_acl_of_node, .arg = &op}, op.path);
    } else {
        ok = ok && call_do(call, &op, &result) && call_end(call, result);
    }
    acl_free(&acl);
    return ok;
}

bool verb_add_auth(struct call *call)
{
    pdk_op op = pdk_op_of(PDK_OP_AUTH, NULL);
    struct slice credentials = slice_of_text(call->operands[1]);
    op.scheme = call->operands[0];
    op.data = credentials.data;
    op.data_len = credentials.len;
    return call_do(call, &op, NULL);
}

bool verb_who_am_i(struct call *call)
{
    pdk_op op = pdk_op_of(PDK_OP_WHO_AM_I, NULL);
    pdk_result *result;
    if (!call_do(call, &op, &result)) {
        return false;
    }
    reply_text(call, "Auth scheme: User\n");
    reply_item(call, "identities", NULL);
    for (size_t i = 0; i < result->acl_count; i++) {
        const pdk_acl *identity = &result->acl[i];
        reply_text(call, "%s: %s\n", identity->scheme, identity->id);
        reply_item(call, "identities",
                   json_pack("{s:o, s:o}", "scheme", output_json_text(identity->scheme), "id",
                             output_json_text(identity->id)));
    }
    return call_end(call, result);
}
