/* Who may do what: ACLs and identities. */
#include "subtree/acl.h"
#include "shell/past.h"
#include "shell/reply.h"
#include "shell/verbs.h"
#include "shell/walk.h"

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
        int32_t permission = subtree_acl_permission(*letter);
        if (permission == 0) {
            return reply_refuse(call, "Unknown perm type: %c", *letter);
        }
        entry->perms |= permission;
    }
    return true;
}

bool acl_take(struct call *call, const char *text, pdk_op *op)
{
    char *rest = text_list_add(&call->kept, must_strdup(text));
    do {
        pdk_acl entry;
        if (!parse_entry(call, strsep(&rest, ","), &entry)) {
            return false;
        }
        buf_put(&call->acl, &entry, sizeof entry);
        op->acl_count++;
    } while (rest && *rest);
    op->acl = (const void *)call->acl.data;
    return true;
}

static void reply_entry(struct call *call, const pdk_acl *entry)
{
    struct subtree_letters letters = subtree_acl_letters(entry->perms);
    reply_text(call, "'%s,'%s\n: %s\n", entry->scheme, entry->id, letters.text);
    reply_item(call, "acl",
               json_pack("{s:o, s:o, s:s}", "scheme", output_json_text(entry->scheme), "id",
                         output_json_text(entry->id), "perms", letters.text));
}

bool verb_get_acl(struct call *call)
{
    struct moment at;
    if (!past_take_at(call, &at) ||
        !(at.kind == MOMENT_NONE ? call_plain(call, PDK_OP_GET_ACL, call->operands[0])
                                 : past_read_node(call, at, PAST_NODE))) {
        return false;
    }
    for (size_t i = 0; i < call->result->acl_count; i++) {
        reply_entry(call, &call->result->acl[i]);
    }
    return call_end(call);
}

/* A node's children were listed before this, so an ACL that shuts us out does not stop the walk. */
static enum walk_next set_acl_of_node(struct walk *walk, struct walk_node *node)
{
    pdk_op op = *(const pdk_op *)walk->arg;
    op.path = node->path;
    pdk_status status = call_try(walk->call, &op);
    return status == PDK_OK || status == PDK_NO_NODE ? WALK_INTO
                                                     : walk_fail(walk, status, node->path, pdk_error());
}

bool verb_set_acl(struct call *call)
{
    pdk_op op = pdk_op_of(PDK_OP_SET_ACL, call->operands[0]);
    if (!call_version(call, 2, &op.version) || !acl_take(call, call->operands[1], &op)) {
        return false;
    }
    return call_flag(call, "R") ? walk_run(&(struct walk){call, set_acl_of_node, .arg = &op}, op.path)
                                : call_do(call, &op) && call_end(call);
}

bool verb_add_auth(struct call *call)
{
    pdk_op op = pdk_op_of(PDK_OP_AUTH, NULL);
    struct slice credentials = slice_of_text(call->operands[1]);
    op.scheme = call->operands[0];
    op.data = credentials.data;
    op.data_len = credentials.len;
    if (!call_do(call, &op)) {
        return false;
    }
    text_list_add(&call->shell->added_auth, must_strdup(op.scheme));
    text_list_add(&call->shell->added_auth, must_strdup(op.data));
    return true;
}

bool verb_who_am_i(struct call *call)
{
    if (!call_plain(call, PDK_OP_WHO_AM_I, NULL)) {
        return false;
    }
    reply_text(call, "Auth scheme: User\n");
    reply_item(call, "identities", NULL);
    for (size_t i = 0; i < call->result->acl_count; i++) {
        const pdk_acl *identity = &call->result->acl[i];
        reply_text(call, "%s: %s\n", identity->scheme, identity->id);
        reply_item(call, "identities",
                   json_pack("{s:o, s:o}", "scheme", output_json_text(identity->scheme), "id",
                             output_json_text(identity->id)));
    }
    return true;
}
