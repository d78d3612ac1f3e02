#include "console/acl_change.h"

#include "console/views.h"
#include "monitor/json.h"
#include "state/acl.h"

bool acl_change_read(const json_t *entries, struct buf *acl)
{
    buf_put_u32(acl, (uint32_t)json_array_size(entries));
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *given = json_array_get(entries, i), *perms = json_object_get(given, "perms");
        struct wire_acl entry = {.perms = (int32_t)json_integer_value(perms),
                                 .scheme = from_json_text(given, "scheme"),
                                 .id = from_json_text(given, "id")};
        if (!json_is_integer(perms) || json_integer_value(perms) != entry.perms || !entry.scheme.data ||
            !entry.id.data) {
            return false;
        }
        wire_put_acl(acl, &entry);
    }
    return json_is_array(entries);
}

static bool allows(const struct viewer *viewer, struct slice encoded, int32_t any_of_permissions)
{
    struct acls acls = {0};
    struct acl *acl = acl_intern(&acls, encoded);
    bool allowed = acl_allows(acl, view_rules(viewer), viewer->caller->identities, any_of_permissions);
    acl_release(&acls, acl);
    table_free(&acls.table);
    return allowed;
}

static const char *find_loss(const struct viewer *viewer, struct slice before, struct slice sent)
{
    struct buf scratch = {0};
    struct slice after = acl_resolve(sent, view_rules(viewer), viewer->caller->identities, &scratch);
    const char *loss = NULL;
    if (after.data && !allows(viewer, after, WIRE_PERM_ADMIN)) {
        loss = "LosesAdmin";
    } else if (after.data && allows(viewer, before, WIRE_PERM_READ) &&
               !allows(viewer, after, WIRE_PERM_READ)) {
        loss = "LosesRead";
    }
    buf_free(&scratch);
    return loss;
}

const char *acl_change_check(const struct viewer *viewer, const struct wire_request *request, int64_t czxid,
                             bool confirmed)
{
    struct state_node node;
    if (!state_inspect(cluster_state(viewer->monitor->cluster), request->path, &node) ||
        !allows(viewer, node.acl, WIRE_PERM_ADMIN)) {
        return NULL; /* The service refuses it, and audits that. */
    }
    if (node.stat.czxid != czxid) {
        return "Replaced";
    }
    return confirmed || node.stat.aversion != request->version ? NULL
                                                               : find_loss(viewer, node.acl, request->acl);
}
