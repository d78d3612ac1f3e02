#include "shell/changes.h"

#include "shell/reply.h"
#include "subtree/acl.h"
#include "subtree/print.h"

#include <stdlib.h>

/* Frees `text`. */
static json_t *json_of_made(char *text)
{
    json_t *string = output_json_text(text);
    free(text);
    return string;
}

static json_t *json_of_acl(struct slice acl)
{
    json_t *all = json_array();
    for (struct reader entries = subtree_acl_entries(acl); entries.left > 0;) {
        struct wire_acl entry = wire_read_acl(&entries);
        json_array_append_new(all, json_pack("{s:o, s:o, s:s}", "scheme", output_json_slice(entry.scheme),
                                             "id", output_json_slice(entry.id), "perms",
                                             subtree_acl_letters(entry.perms).text));
    }
    return all;
}

json_t *changes_json_of_node(const char *top, const struct subtree_node *node)
{
    json_t *path = json_of_made(subtree_path(top, node));
    if (node->is_unreadable) {
        return json_pack("{s:o, s:b}", "path", path, "unreadable", true);
    }
    json_t *object =
        json_pack("{s:o, s:s?, s:o*, s:o*, s:o*}", "path", path, "kind", subtree_kind_name(node->kind), "ttl",
                  node->ttl_ms ? json_integer(node->ttl_ms) : NULL, "sequence",
                  node->next_sequence ? json_integer(node->next_sequence) : NULL, "acl",
                  node->acl.data ? json_of_acl(node->acl) : NULL);
    output_json_set_data(object, node->data);
    return object;
}

static json_t *json_of_change(const char *top, const struct subtree_pair *pair)
{
    const char *action = pair->before == NULL ? "create" : pair->after == NULL ? "delete" : "update";
    return json_pack("{s:o, s:s, s:o?, s:o?}", "path", json_of_made(subtree_path(top, subtree_either(pair))),
                     "change", action, "before",
                     pair->before ? changes_json_of_node(top, pair->before) : NULL, "after",
                     pair->after ? changes_json_of_node(top, pair->after) : NULL);
}

void changes_reply(struct call *call, const char *top, const struct subtree_changes *changes,
                   size_t count_max)
{
    struct buf text = {0};
    size_t count = 0;
    reply_item(call, "changes", NULL);
    for (const struct subtree_pair *pair = changes->pairs; pair < changes->pairs + changes->count; pair++) {
        if (!subtree_is_change(pair) || count++ >= count_max) {
            continue;
        }
        if (call->json) {
            reply_item(call, "changes", json_of_change(top, pair));
        } else {
            text.len = 0;
            subtree_print(top, pair, &text);
            reply_bytes(call, buf_slice(&text));
        }
    }
    if (count > count_max) {
        reply_text(call, "and %zu more, which -n shows\n", count - count_max);
    }
    buf_free(&text);
}
