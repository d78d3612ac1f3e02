#include "client/inherit.h"

#include "client/derive.h"
#include "client/task_queue.h"
#include "wire/path.h"
#include "wire/records.h"

#include <stdlib.h>

struct acl_lookup {
    struct outcome outcome;
    struct client *client;
    struct request *request; /* NULL once nobody waits */
    pdk_op_kind asked;
    bool synced;
    size_t ancestor_len; /* of the part of `parent` that is being read */
    char parent[];
};

/* The creates in a request's frame. */

static struct reader body_of(const struct request *request)
{
    bool may_create = request->kind == PDK_OP_CREATE || request->kind == PDK_OP_MULTI;
    return reader_of(may_create ? slice_from(buf_slice(&request->frame), FRAME_BODY_AT) : SLICE_NULL);
}

static bool next_create(const struct request *request, struct reader *body, struct wire_request *create)
{
    while (body->left > 0) {
        struct wire_multi_header header = {.opcode = WIRE_CREATE2};
        if (request->kind == PDK_OP_MULTI && (header = wire_read_multi_header(body)).done) {
            break;
        }
        wire_read_request(body, header.opcode, create);
        if (request->kind == PDK_OP_CREATE) {
            (void)reader_rest(body); /* a TTL */
        }
        if (create->acl.data) {
            return true;
        }
    }
    return false;
}

/* The parent of the first node that still lacks an ACL, or null. */
static struct slice first_parent(const struct request *request)
{
    struct reader body = body_of(request);
    for (struct wire_request create; next_create(request, &body, &create);) {
        if (slice_equal(create.acl, ACL_PLACEHOLDER)) {
            return wire_path_parent(create.path);
        }
    }
    return SLICE_NULL;
}

bool client_inherit_is_needed(const struct request *request)
{
    return first_parent(request).data != NULL;
}

/* The ACL with which an earlier part of a multi makes that parent, or null. */
static struct slice acl_in_request(const struct request *request, struct slice parent)
{
    struct slice acl = SLICE_NULL;
    struct reader body = body_of(request);
    for (struct wire_request create;
         next_create(request, &body, &create) && !slice_equal(create.acl, ACL_PLACEHOLDER);) {
        acl = slice_equal(create.path, parent) ? create.acl : acl;
    }
    return acl;
}

/* Gives `acl` to the children of `parent`, up to a part that makes `parent` anew. False if that failed the
 * request. */
static bool fill_in(struct client *client, struct request *request, struct slice parent, struct slice acl)
{
    struct buf frame = {.fallible = true};
    const uint8_t *copied = request->frame.data;
    struct reader body = body_of(request);
    for (struct wire_request create; next_create(request, &body, &create);) {
        if (slice_equal(create.acl, ACL_PLACEHOLDER) && slice_equal(wire_path_parent(create.path), parent)) {
            buf_put(&frame, copied, (size_t)(create.acl.data - copied));
            buf_put_slice(&frame, acl);
            copied = create.acl.data + create.acl.len;
        } else if (frame.len > 0 && slice_equal(create.path, parent)) {
            break;
        }
    }
    buf_put(&frame, copied, (size_t)(request->frame.data + request->frame.len - copied));
    buf_end_sized(&frame, 0);
    if (frame.failed) {
        client_request_fail(client, request, PDK_NO_MEMORY, "out of memory");
    } else if (frame.len - WIRE_LENGTH_BYTES > client->settings.request_bytes_max) {
        client_request_fail(client, request, PDK_TOO_LARGE, "the request is too large with its parent's ACL");
    } else {
        client_request_replace_frame(client, request, frame);
        return true;
    }
    buf_free(&frame);
    return false;
}

/* One lookup serves a run of creates under one parent, up to a request that might change the answer. */
static void fill_in_run(struct client *client, struct list_link *link, struct slice parent, struct slice acl)
{
    while (link) {
        struct request *request = CONTAINER_OF(link, struct request, link);
        link = link->next;
        if (request->kind == PDK_OP_CREATE && slice_equal(first_parent(request), parent)) {
            (void)fill_in(client, request, parent, acl);
        } else if (request->kind == PDK_OP_AUTH ||
                   (request->kind != PDK_OP_SET && client_encode_rules(request->kind)->writes)) {
            break;
        }
    }
}

/* Reading the ancestor's ACL. */

static void on_answer(struct client_task *task);

static void fail(struct acl_lookup *lookup, pdk_status status, const char *cause)
{
    client_request_fail(lookup->client, lookup->request, status, cause);
    free(lookup);
}

static void ask(struct acl_lookup *lookup, pdk_op_kind kind)
{
    struct client *client = lookup->client;
    /* The prefix carries the path, which is thus spelled as the server does. */
    struct slice ancestor = slice_of(lookup->parent, lookup->ancestor_len > 1 ? lookup->ancestor_len : 0);
    pdk_op op = pdk_op_of(kind, "/");
    lookup->asked = kind;
    lookup->outcome = (struct outcome){.task.run = on_answer, .thread = CLIENT_NETWORK_THREAD};
    struct request *read;
    if (client->link.farewell_sent || client->link.phase == LINK_FINISHED) {
        fail(lookup, PDK_CLOSED, "the client is closed");
    } else if (client_request_new(client, ancestor, &op, lookup->request->deadline, &read) != PDK_OK) {
        fail(lookup, PDK_NO_MEMORY, "out of memory");
    } else {
        read->outcome = &lookup->outcome;
        read->prefix_len = 0;
        client_request_put_first(client, read);
    }
}

/* `ancestor` is NULL if its ACL may not be read. */
static void finish(struct acl_lookup *lookup, const pdk_result *ancestor)
{
    struct client *client = lookup->client;
    struct request *request = lookup->request;
    struct slice parent = slice_of_text(lookup->parent);
    bool has_identity = client->settings.has_certificate || client->settings.login;
    struct buf acl = {.fallible = true};
    client_derive_acl(&acl, ancestor ? ancestor->acl : NULL, ancestor ? ancestor->acl_count : 0,
                      buf_slice(&client->credentials), has_identity);
    request->lookup = NULL;
    if (acl.failed) {
        client_request_fail(client, request, PDK_NO_MEMORY, "out of memory");
    } else if (request->queue && request->kind == PDK_OP_CREATE) {
        fill_in_run(client, &request->link, parent, buf_slice(&acl));
    } else if (fill_in(client, request, parent, buf_slice(&acl)) && !request->queue) {
        client_request_enqueue_again(client, request);
    }
    client_queue_wake(client, CLIENT_NETWORK_THREAD);
    buf_free(&acl);
    free(lookup);
}

static void go_on(struct acl_lookup *lookup, pdk_status status, const pdk_result *result)
{
    if (lookup->asked == PDK_OP_SYNC) { /* If it failed, the read will say why. */
        ask(lookup, PDK_OP_GET_ACL);
    } else if (status == PDK_OK || status == PDK_NO_AUTH) {
        finish(lookup, status == PDK_OK ? result : NULL);
    } else if (status != PDK_NO_NODE || lookup->ancestor_len == 1) {
        fail(lookup, status, result ? result->error : "out of memory");
    } else if (!lookup->synced) { /* Our server may not have heard of the parent yet. */
        lookup->synced = true;
        ask(lookup, PDK_OP_SYNC);
    } else {
        lookup->ancestor_len = wire_path_parent(slice_of(lookup->parent, lookup->ancestor_len)).len;
        ask(lookup, PDK_OP_GET_ACL);
    }
}

static void on_answer(struct client_task *task)
{
    struct acl_lookup *lookup = CONTAINER_OF(task, struct acl_lookup, outcome.task);
    struct client *client = lookup->client;
    pdk_result *result = lookup->outcome.result;
    client_lock(client);
    if (lookup->request) {
        go_on(lookup, lookup->outcome.status, result);
    } else {
        free(lookup);
    }
    client_unlock(client);
    pdk_result_free(result);
}

void client_inherit_start(struct client *client, struct request *request)
{
    struct slice parent = first_parent(request);
    struct slice acl = acl_in_request(request, parent);
    if (acl.data) {
        (void)fill_in(client, request, parent, acl);
        return;
    }
    struct acl_lookup *lookup = calloc(1, sizeof *lookup + parent.len + 1);
    if (lookup == NULL) {
        client_request_fail(client, request, PDK_NO_MEMORY, "out of memory");
        return;
    }
    *lookup = (struct acl_lookup){.client = client, .request = request, .ancestor_len = parent.len};
    memcpy(lookup->parent, parent.data, parent.len);
    request->lookup = lookup;
    if (request->flags & CLIENT_RECIPE) {
        client_request_set_aside(client, request);
    }
    ask(lookup, PDK_OP_GET_ACL);
}

void client_inherit_abandon(struct acl_lookup *lookup)
{
    lookup->request = NULL;
}

bool client_inherits(const pdk_client *handle)
{
    return slice_equal(buf_slice(&handle->client->settings.acl), ACL_PLACEHOLDER);
}

bool client_inherits_unchanged(pdk_client *handle, const pdk_acl *acl, size_t count)
{
    struct client *client = handle->client;
    client_lock(client);
    bool unchanged = client_copy_is_enough(acl, count, buf_slice(&client->credentials));
    client_unlock(client);
    return unchanged;
}
