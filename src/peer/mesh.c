/* Two servers share one link on the quorum port and one on the election port, so that a large append or a
 * snapshot cannot delay votes and heartbeats.
 *
 * A link is pending until the other side's greeting has named the right server, port and ensemble. Then it is
 * up, and the cluster knows of it. A link that fails is only marked down, since that happens inside its own
 * handlers, and mesh_tend frees it.
 *
 * Either side dials, so a restarted server is linked at once, and so is one that the others do not know yet.
 * If two dials cross, that of the higher id wins. Each dial looks the name up again. */
#include "peer/mesh.h"

#include "base/log.h"
#include "peer/link.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    TEND_INTERVAL_MS = 50,
    REDIAL_MS = 250,
    GREETING_WAIT_MS = 5000,
    KEEPALIVE_MS_MAX = 1000,
    COMPLAINT_INTERVAL_MS = 30000,
    UNGREETED_LINKS_MAX = 4 * MEMBERS_MAX,
    LINKS_MAX = 8 * MEMBERS_MAX + UNGREETED_LINKS_MAX,
};

/* Beyond twice the largest request. The cluster's own windows keep a healthy link far below it. */
#define BACKLOG_BYTES_MAX (64 * MIB)

struct port {
    struct mesh *mesh;
    enum peer_port peer_port;
};

/* The first two are pending. */
enum link_phase { LINK_ACCEPTED, LINK_DIALING, LINK_UP, LINK_DOWN };

struct peer_link {
    struct link io;
    struct mesh *mesh;
    uint64_t peer_id;
    enum peer_port peer_port;
    enum link_phase phase;
    bool dialed;
    size_t address; /* which of the member's was dialed */
    struct list_link place;
};

struct mesh {
    uv_loop_t *loop;
    struct net *net;
    const struct config *config;
    struct net_tls *tls;
    struct link_sasl_options sasl;
    struct cluster *cluster;
    struct port ports[PEER_PORTS];
    struct net_listener *listeners[PEER_PORTS * MEMBER_ADDRESSES_MAX];
    size_t listener_count;

    struct list links; /* the oldest first */
    size_t link_count;
    bool members_stale;
    struct members members;
    uint64_t dial_ms[MEMBERS_MAX], complain_ms[MEMBERS_MAX];
    size_t dials[MEMBERS_MAX][PEER_PORTS]; /* a member's addresses take turns */
    uint64_t tend_ms, complain_of_stranger_ms;
    struct log_limit log_limit; /* counts per 30 s, since a refused server dials again for ever */
};

static struct peer_link *link_at(struct list_link *place)
{
    return CONTAINER_OF(place, struct peer_link, place);
}

static struct peer_link *find_link(const struct mesh *mesh, enum link_phase phase, uint64_t peer_id,
                                   enum peer_port peer_port)
{
    LIST_EACH (place, &mesh->links) {
        struct peer_link *link = link_at(place);
        if (link->phase == phase && link->peer_id == peer_id && link->peer_port == peer_port) {
            return link;
        }
    }
    return NULL;
}

static uint16_t port_of(const struct member_address *address, enum peer_port peer_port)
{
    return peer_port == PEER_PORT_QUORUM ? address->quorum_port : address->election_port;
}

/* A server that is down or refused is tried again and again, and that is worth a line only now and then. */
static void complain(struct peer_link *link, const char *why)
{
    struct mesh *mesh = link->mesh;
    const struct member *member = members_find(&mesh->members, link->peer_id);
    uint64_t *due_ms =
        member ? &mesh->complain_ms[member - mesh->members.all] : &mesh->complain_of_stranger_ms;
    if (uv_now(mesh->loop) < *due_ms) {
        return;
    }
    *due_ms = uv_now(mesh->loop) + (member ? COMPLAINT_INTERVAL_MS : KEEPALIVE_MS_MAX);
    if (member) {
        struct member_address address = member_address(member, MIN(link->address, member->further_count));
        log_warn("no link to server %" PRIu64 " at %s:%u: %s", member->id, address.host,
                 port_of(&address, link->peer_port), why);
    } else {
        log_warn("dropped a connection from %s to a peer port: %s", net_remote_address(link->io.stream), why);
    }
}

/* The link stays where it is until mesh_tend frees it. */
static void take_down(struct peer_link *link)
{
    struct mesh *mesh = link->mesh;
    if (link->phase == LINK_DIALING && link->io.connected && !link->io.dead) {
        cluster_note_unlinked_peer(mesh->cluster, link->peer_id);
    }
    bool was_up = link->phase == LINK_UP;
    link->phase = LINK_DOWN;
    link->io.dead = true;
    if (was_up) {
        cluster_link_changed(mesh->cluster, link->peer_id, link->peer_port, false);
    }
}

static void on_failed(struct link *io, const char *why)
{
    struct peer_link *link = CONTAINER_OF(io, struct peer_link, io);
    /* The cluster reports a link that was up, and a dial that crossed another is no failure. */
    if (find_link(link->mesh, LINK_UP, link->peer_id, link->peer_port) == NULL) {
        complain(link, why);
    }
    take_down(link);
}

static bool refuse(struct peer_link *link, const char *why)
{
    struct mesh *mesh = link->mesh;
    if (log_limit_allows(&mesh->log_limit, uv_now(mesh->loop) / 30)) {
        log_warn("refused server %" PRIu64 " at %s: %s", link->peer_id, net_remote_address(link->io.stream),
                 why);
    }
    take_down(link);
    return false;
}

/* A caller without a certificate gets here only by portUnification or ssl.quorum.clientAuth. */
static bool is_certified(const struct mesh *mesh, const struct peer_link *link)
{
    const struct member *member = members_find(&mesh->members, link->peer_id);
    for (size_t i = 0; member && net_remote_subject(link->io.stream) && i < member->further_count; i++) {
        if (net_remote_certifies(link->io.stream, member->further[i].host)) {
            return true;
        }
    }
    return net_remote_subject(link->io.stream) == NULL || link->dialed ||
           !mesh->config->quorum_tls.verify_client_host ||
           net_remote_certifies(link->io.stream, member ? member->host : net_remote_address(link->io.stream));
}

/* Whether to keep an incoming link, given the links and dials that we have to the same server. */
static bool wins_place(struct mesh *mesh, const struct peer_link *link)
{
    bool we_outrank = mesh->config->myid > link->peer_id;
    struct peer_link *dial = find_link(mesh, LINK_DIALING, link->peer_id, link->peer_port);
    if (dial) {
        /* One that still logs in has not greeted, and may be waiting for the KDC. */
        if (we_outrank && dial->io.connected && !link_sasl_is_logging_in(dial->io.sasl)) {
            return false;
        }
        take_down(dial);
    }
    /* If the peer dialed the present link too, that one is stale. If we did, a reset will show whether it is.
     */
    const struct peer_link *present = find_link(mesh, LINK_UP, link->peer_id, link->peer_port);
    return present == NULL || !(we_outrank && present->dialed);
}

static void greet(const struct mesh *mesh, struct peer_link *link)
{
    link_greet(&link->io, (struct greeting){link->peer_port, mesh->config->myid, link->peer_id,
                                            cluster_ensemble_id(mesh->cluster)});
}

static bool on_greeted(struct link *io, struct greeting greeting)
{
    struct peer_link *link = CONTAINER_OF(io, struct peer_link, io);
    struct mesh *mesh = link->mesh;
    uint64_t expected = link->dialed ? link->peer_id : greeting.from;
    link->peer_id = greeting.from;
    if (greeting.to != mesh->config->myid || greeting.from != expected || greeting.from == greeting.to ||
        greeting.peer_port != link->peer_port) {
        return refuse(link, "its server lines or its myid give this address to another server or port");
    }
    if (!is_certified(mesh, link)) {
        return refuse(link, "its certificate does not name its host");
    }
    /* Checked first, or another ensemble's server with a member's id would replace that member's link. */
    struct error foreign;
    if (cluster_check_peer_ensemble(mesh->cluster, greeting.ensemble_id, &foreign)) {
        if (!link->dialed) {
            greet(mesh, link); /* So that the other side logs the reason too. */
            link_flush(&link->io);
        }
        return refuse(link, foreign.text);
    }
    if (!link->dialed && !wins_place(mesh, link)) {
        take_down(link);
        return false;
    }
    struct peer_link *replaced = find_link(mesh, LINK_UP, link->peer_id, link->peer_port);
    if (replaced) {
        take_down(replaced);
    }
    if (!link->dialed) {
        greet(mesh, link);
    }
    link->phase = LINK_UP;
    cluster_link_changed(mesh->cluster, link->peer_id, link->peer_port, true);
    return true;
}

static bool on_received(struct link *io, struct slice message)
{
    struct peer_link *link = CONTAINER_OF(io, struct peer_link, io);
    struct mesh *mesh = link->mesh;
    struct error err;
    if (cluster_receive(mesh->cluster, link->peer_id, message, &err) == 0) {
        return true;
    }
    link_flush(&link->io); /* Our status lets the other side log the reason too. */
    return refuse(link, err.text);
}

static const struct link_handlers handlers = {on_greeted, on_received, on_failed};

static struct peer_link *add_link(struct mesh *mesh, enum peer_port peer_port)
{
    struct peer_link *link =
        MUST_NEW(struct peer_link, {&handlers, mesh->loop, .heard_ms = uv_now(mesh->loop)}, mesh, NO_SERVER,
                 peer_port, .phase = LINK_ACCEPTED);
    link->io.sasl = link_sasl_new(&link->io, &mesh->sasl);
    list_append(&mesh->links, &link->place);
    mesh->link_count++;
    return link;
}

/* Connections that never send a greeting must not use up LINKS_MAX, so the oldest of them is closed. */
static void limit_ungreeted(struct mesh *mesh)
{
    size_t count = 0;
    for (struct list_link *place = mesh->links.last; place; place = place->previous) {
        struct peer_link *link = link_at(place);
        if (link->phase == LINK_ACCEPTED && ++count > UNGREETED_LINKS_MAX) {
            take_down(link);
        }
    }
}

static void on_accepted(void *arg, struct net_stream *stream)
{
    struct port *port = arg;
    if (port->mesh->link_count >= LINKS_MAX) {
        net_close(stream);
        return;
    }
    struct peer_link *link = add_link(port->mesh, port->peer_port);
    link->io.stream = stream;
    net_adopt(stream, &link_stream_handlers, &link->io);
    limit_ungreeted(port->mesh);
}

static void dial(struct mesh *mesh, const struct member *member, enum peer_port peer_port)
{
    if (find_link(mesh, LINK_UP, member->id, peer_port) ||
        find_link(mesh, LINK_DIALING, member->id, peer_port)) {
        return;
    }
    struct peer_link *link = add_link(mesh, peer_port);
    link->phase = LINK_DIALING;
    link->dialed = true;
    link->peer_id = member->id;
    link->address = mesh->dials[member - mesh->members.all][peer_port]++ % (member->further_count + 1U);
    struct member_address address = member_address(member, link->address);
    link_sasl_dial(link->io.sasl, address.host,
                   (struct greeting){peer_port, mesh->config->myid, .to = member->id});
    link->io.stream =
        net_connect(mesh->net, address.host, port_of(&address, peer_port),
                    mesh->config->quorum_uses_tls ? mesh->tls : NULL, &link_stream_handlers, &link->io);
    if (link->io.stream == NULL) {
        take_down(link);
    }
    greet(mesh, link);
    mesh->dial_ms[member - mesh->members.all] = uv_now(mesh->loop) + REDIAL_MS;
}

struct mesh *mesh_new(uv_loop_t *loop, struct net *net, const struct config *config, struct net_tls *tls,
                      const struct sasl_credentials *sasl, struct cluster *cluster)
{
    struct mesh *mesh = MUST_NEW(struct mesh, .loop = loop, .net = net, .config = config, .tls = tls,
                                 .cluster = cluster, .members_stale = true);
    mesh->sasl = (struct link_sasl_options){.realm = sasl->peers,
                                            .login = sasl->learner,
                                            .required = config->quorum_sasl.server_required,
                                            .members = {&mesh->members, &config->members},
                                            .canonicalize = config->kerberos.canonicalize_hosts};
    mesh->ports[PEER_PORT_ELECTION] = (struct port){mesh, .peer_port = PEER_PORT_ELECTION};
    mesh->ports[PEER_PORT_QUORUM] = (struct port){mesh, .peer_port = PEER_PORT_QUORUM};
    return mesh;
}

int mesh_listen(void *arg, const struct config_listener *setting, const char *address, struct error *err)
{
    struct mesh *mesh = arg;
    bool is_quorum = setting == &mesh->config->quorum;
    for (size_t i = 0; i < ARRAY_COUNT(mesh->config->further_quorum); i++) {
        is_quorum |= setting == &mesh->config->further_quorum[i];
    }
    struct port *port = &mesh->ports[is_quorum ? PEER_PORT_QUORUM : PEER_PORT_ELECTION];
    struct net_listener *listener =
        net_listen(mesh->net, address, setting->port, mesh->tls, on_accepted, port, err);
    if (listener == NULL) {
        return config_blame(mesh->config, &setting->port, err);
    }
    net_listener_set_admission(listener, (struct net_admission){.also_plain = mesh->config->quorum_unified});
    mesh->listeners[mesh->listener_count++] = listener;
    return 0;
}

static void free_links(struct mesh *mesh, bool only_dead)
{
    LIST_EACH (place, &mesh->links) {
        if (link_at(place)->io.dead || !only_dead) {
            list_remove(&mesh->links, place);
            link_close(&link_at(place)->io);
            free(link_at(place));
            mesh->link_count--;
        }
    }
}

void mesh_free(struct mesh *mesh)
{
    for (size_t i = 0; i < mesh->listener_count; i++) {
        net_listener_close(mesh->listeners[i]);
    }
    free_links(mesh, false);
    free(mesh);
}

void mesh_send(struct mesh *mesh, uint64_t peer_id, enum peer_port peer_port, struct slice head,
               struct slice body)
{
    struct peer_link *link = find_link(mesh, LINK_UP, peer_id, peer_port);
    if (link) {
        link_send(&link->io, head, body);
    }
}

void mesh_members_changed(struct mesh *mesh)
{
    mesh->members_stale = true;
}

static void give_up(struct peer_link *link, const char *why)
{
    log_warn("closing the link to the %s port of server %" PRIu64 ": %s",
             link->peer_port == PEER_PORT_QUORUM ? "quorum" : "election", link->peer_id, why);
    take_down(link);
}

static void check_links(struct mesh *mesh)
{
    uint64_t now_ms = uv_now(mesh->loop);
    uint64_t silence_ms_max = (uint64_t)mesh->config->sync_limit_ticks * mesh->config->tick_ms;
    LIST_EACH (place, &mesh->links) {
        struct peer_link *link = link_at(place);
        if (link->phase == LINK_DIALING && link->io.connected) {
            cluster_note_unlinked_peer(mesh->cluster, link->peer_id);
        }
        if (link->phase == LINK_UP) {
            if (now_ms - link->io.heard_ms > silence_ms_max) {
                give_up(link, "it was silent for syncLimit ticks");
            } else if (net_backlog(link->io.stream) >
                       BACKLOG_BYTES_MAX + 2 * (size_t)mesh->config->request_bytes_max) {
                give_up(link, "it leaves too much unread");
            } else if (now_ms - link->io.spoke_ms > MIN(KEEPALIVE_MS_MAX, silence_ms_max / 4)) {
                link_send(&link->io, SLICE_NULL, SLICE_NULL);
            }
        } else if (link->phase != LINK_DOWN && now_ms - link->io.heard_ms > GREETING_WAIT_MS) {
            const char *delay = link_sasl_delay(link->io.sasl);
            on_failed(&link->io, net_awaits_name(link->io.stream) ? "looking its name up takes too long"
                                 : delay                          ? delay
                                                                  : "it does not answer");
        }
    }
}

static void dial_members(struct mesh *mesh)
{
    for (size_t i = 0; i < mesh->members.count; i++) {
        if (mesh->members.all[i].id != mesh->config->myid && uv_now(mesh->loop) >= mesh->dial_ms[i]) {
            dial(mesh, &mesh->members.all[i], PEER_PORT_ELECTION);
            dial(mesh, &mesh->members.all[i], PEER_PORT_QUORUM);
        }
    }
}

void mesh_tend(struct mesh *mesh)
{
    if (mesh->members_stale) {
        mesh->members_stale = false;
        cluster_members(mesh->cluster, &mesh->members);
    }
    if (uv_now(mesh->loop) >= mesh->tend_ms) {
        mesh->tend_ms = uv_now(mesh->loop) + TEND_INTERVAL_MS;
        check_links(mesh);
        dial_members(mesh);
    }
    free_links(mesh, true);
}

void mesh_flush(struct mesh *mesh)
{
    LIST_EACH (place, &mesh->links) {
        link_flush(&link_at(place)->io);
    }
}
