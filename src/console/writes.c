/* A node that is deleted and made again starts over at version 0, so a version cannot tell it from the one
 * that a person was looking at. An edit or a delete is therefore a multi that first checks the czxid. A
 * deleteSubtree has that check in itself. */
#include "console/writes.h"

#include "base/base64.h"
#include "console/acl_change.h"
#include "console/manage.h"
#include "monitor/json.h"
#include "state/inspect.h"
#include "wire/path.h"

#include <stdlib.h>

/* All permissions for the identities that the creator has logged in with. */
#define CREATOR_ACL SLICE_LITERAL("\0\0\0\1\0\0\0\37\0\0\0\4auth\0\0\0\0")

static const char *read_condition(const json_t *arguments, struct console_write *write)
{
    const json_t *version = json_object_get(arguments, "version");
    write->operation.version = (int32_t)json_integer_value(version);
    if (!json_is_integer(version) || json_integer_value(version) != write->operation.version) {
        return "The version must be a number of 32 bits.";
    }
    uint64_t czxid;
    bool is_number = console_read_id(arguments, "czxid", 16, &czxid);
    write->czxid = (int64_t)czxid;
    return is_number ? NULL : "The czxid must be text such as \"0x1f\".";
}

const char *writes_read(int32_t opcode, const json_t *arguments, struct console_write *write)
{
    *write = (struct console_write){.operation = {opcode, .path = from_json_text(arguments, "path")}};
    struct wire_request *operation = &write->operation;
    if (operation->path.data == NULL) {
        return "The path is missing.";
    }
    if (opcode == WIRE_SET_ACL) {
        if (!acl_change_read(json_object_get(arguments, "acl"), &write->data)) {
            return "The ACL must be a list of entries, each with a scheme, an id and perms.";
        }
        operation->acl = buf_slice(&write->data);
        write->confirmed = json_is_true(json_object_get(arguments, "confirmed"));
        return read_condition(arguments, write);
    }
    struct slice encoded = from_json_text(arguments, "data");
    if ((opcode == WIRE_CREATE || opcode == WIRE_SET_DATA) &&
        (encoded.data == NULL || !base64_decode(encoded, &write->data))) {
        return "The data must be Base64.";
    }
    operation->data = buf_slice(&write->data);
    if (opcode != WIRE_CREATE) {
        return read_condition(arguments, write);
    }
    operation->acl = json_is_true(json_object_get(arguments, "private")) ? CREATOR_ACL : SLICE_NULL;
    operation->flags =
        json_is_true(json_object_get(arguments, "sequential")) ? WIRE_PERSISTENT_SEQUENTIAL : WIRE_PERSISTENT;
    return NULL;
}

void writes_free(struct console_write *write)
{
    buf_free(&write->data);
    buf_free(&write->parts);
}

/* Copies the parent's ACL straight from the state. A getACL would mask its digests, or be refused to a
 * user who may only create, and that user must not get an open node. The child shows its creator no more
 * of the ACL than the parent does. */
static const char *inherit_acl(const struct monitor *monitor, struct wire_request *create)
{
    struct slice path = wire_path_parent(create->path);
    struct state_node parent;
    if (path.data == NULL || !state_inspect(cluster_state(monitor->cluster), path, &parent)) {
        return wire_error_name(wire_path_valid(path) ? WIRE_NO_NODE : WIRE_BAD_ARGUMENTS);
    }
    /* ZooKeeper's files may hold an empty list, which forbids nothing, and which no client may send. */
    create->acl = parent.acl.len > WIRE_LENGTH_BYTES ? parent.acl : STATE_OPEN_ACL;
    return NULL;
}

/* We ask for a version only if all members know it. Otherwise it would become active at some later time,
 * by surprise, and end the chance of a rollback. */
enum writes_readiness writes_get_ready(const struct monitor *monitor, const struct console_write *write)
{
    if (write->operation.opcode == WIRE_CREATE || write->operation.opcode == WIRE_SET_ACL) {
        return WRITES_READY;
    }
    if (cluster_follows(monitor->cluster)) {
        return WRITES_AFTER_CUT_OVER;
    }
    if (cluster_version(monitor->cluster) >= VERSION_2) {
        return WRITES_READY;
    }
    if (!cluster_may_use_version(monitor->cluster, VERSION_2)) {
        return WRITES_NOT_YET;
    }
    return cluster_use_version(monitor->cluster, VERSION_2) ? WRITES_READY : WRITES_SOON;
}

void writes_put_part(struct buf *parts, const struct wire_request *part)
{
    wire_put_multi_header(parts, (struct wire_multi_header){part->opcode, false, -1});
    wire_put_request(parts, part);
}

const char *writes_prepare(const struct viewer *viewer, struct console_write *write,
                           struct wire_request *request)
{
    *request = write->operation;
    if (request->opcode == WIRE_CREATE) {
        return request->acl.data ? NULL : inherit_acl(viewer->monitor, request);
    }
    if (request->opcode == WIRE_SET_ACL) {
        return acl_change_check(viewer, request, write->czxid, write->confirmed);
    }
    if (request->opcode == WIRE_DELETE_SUBTREE) {
        request->czxid = write->czxid;
        return NULL;
    }
    writes_put_part(&write->parts,
                    &(struct wire_request){WIRE_CHECK_CZXID, request->path, .czxid = write->czxid});
    writes_put_part(&write->parts, request);
    wire_put_multi_header(&write->parts, WIRE_MULTI_END);
    *request = (struct wire_request){WIRE_MULTI, .tail = buf_slice(&write->parts)};
    return NULL;
}

enum wire_error writes_read_part(struct reader *reply)
{
    return wire_read_multi_header(reply).opcode == WIRE_ERROR ? reader_i32(reply) : WIRE_OK;
}

json_t *writes_answer(const struct console_write *write, struct reader *reply)
{
    if (write->operation.opcode == WIRE_CREATE) {
        return to_json("{so}", "path", to_json_text(reader_sized(reply)));
    }
    if (write->operation.opcode == WIRE_SET_ACL || write->operation.opcode == WIRE_DELETE_SUBTREE) {
        return json_object();
    }
    enum wire_error error = writes_read_part(reply);
    if (error == WIRE_BAD_VERSION) {
        return to_json_error("Replaced");
    }
    error = error == WIRE_OK ? writes_read_part(reply) : error;
    if (error != WIRE_OK) {
        return view_refusal(error);
    }
    return write->operation.opcode == WIRE_DELETE ? json_object()
                                                  : to_json("{si}", "version", wire_read_stat(reply).version);
}
