#include "server/ports.h"

#include "base/log.h"
#include "net/lookup.h"

#include <errno.h>
#include <stdlib.h>

enum { RETRY_MS = 1000, COMPLAINT_INTERVAL_MS = 30000 };

struct port {
    struct port_plan plan;
    bool open, tried;
    uint64_t retry_ms, complain_ms;

    struct net_lookup *lookup;
    bool answered;
    int code;
    const struct addrinfo *addresses;
};

struct ports {
    uv_loop_t *loop;
    struct net *net;
    const struct config *config;
    size_t count;
    struct port all[];
};

struct ports *ports_new(uv_loop_t *loop, struct net *net, const struct config *config,
                        const struct port_plan *plans, size_t count)
{
    struct ports *ports = must_alloc(sizeof *ports + count * sizeof ports->all[0]);
    *ports = (struct ports){.loop = loop, .net = net, .config = config};
    for (size_t i = 0; i < count; i++) {
        if (plans[i].setting->port != 0) {
            ports->all[ports->count++] = (struct port){.plan = plans[i]};
        }
    }
    return ports;
}

static void end_lookup(struct port *port)
{
    if (port->lookup) {
        net_lookup_close(port->lookup);
    }
    port->lookup = NULL;
    port->answered = false;
}

void ports_free(struct ports *ports)
{
    for (size_t i = 0; i < ports->count; i++) {
        end_lookup(&ports->all[i]);
    }
    free(ports);
}

static void on_answer(void *arg, int code, const struct addrinfo *addresses)
{
    struct port *port = arg;
    port->answered = true;
    port->code = code;
    port->addresses = addresses;
}

/* Takes the first address that this machine has. Java, and so ZooKeeper, prefers IPv4. */
static int listen_on_first(const struct port *port, struct error *err)
{
    static const int families[] = {AF_INET, AF_INET6};
    int rc = error_set(err, EAFNOSUPPORT, "listen on %s", port->plan.setting->host);
    for (size_t i = 0; i < ARRAY_COUNT(families); i++) {
        for (const struct addrinfo *each = port->addresses; each; each = each->ai_next) {
            char text[NI_MAXHOST];
            if ((rc == EADDRNOTAVAIL || rc == EAFNOSUPPORT) && each->ai_family == families[i] &&
                getnameinfo(each->ai_addr, each->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST) ==
                    0) {
                rc = port->plan.listen(port->plan.arg, port->plan.setting, text, err);
            }
        }
    }
    return rc;
}

static int blame_name(const struct ports *ports, const struct port *port, struct error *err)
{
    const struct config_listener *setting = port->plan.setting;
    (void)error_invalid(err, "listen on port %u of %s: the name does not resolve: %s", setting->port,
                        setting->host, gai_strerror(port->code));
    bool host_has_key = config_is_set(ports->config, &setting->host);
    return config_blame(ports->config, host_has_key ? (const void *)&setting->host : &setting->port, err);
}

/* Once a port has had to wait, the server may be serving, and no failure of that port ends it. */
static bool may_retry(const struct port *port)
{
    return port->tried || (port->code != 0 && port->plan.retry >= PORT_RETRY_ALWAYS) ||
           (port->code == EAI_AGAIN && port->plan.retry == PORT_RETRY_IF_TEMPORARY);
}

static bool awaits_owner(const struct port *port, int rc)
{
    return rc == EADDRINUSE && port->plan.retry == PORT_RETRY_WHILE_TAKEN;
}

static int use_answer(const struct ports *ports, struct port *port, struct error *err)
{
    int rc = port->code == 0 ? listen_on_first(port, err) : blame_name(ports, port, err);
    if (awaits_owner(port, rc)) {
        return 0;
    }
    end_lookup(port);
    if (rc != 0 && !may_retry(port)) {
        return rc;
    }
    uint64_t now_ms = uv_now(ports->loop);
    port->open = rc == 0;
    port->tried = true;
    port->retry_ms = now_ms + RETRY_MS;
    if (rc != 0 && now_ms >= port->complain_ms) {
        port->complain_ms = now_ms + COMPLAINT_INTERVAL_MS;
        log_warn("%s; trying again", err->text);
    }
    return 0;
}

static int tend(const struct ports *ports, struct port *port, struct error *err)
{
    const struct config_listener *setting = port->plan.setting;
    if (port->lookup == NULL && uv_now(ports->loop) >= port->retry_ms) {
        if (setting->host == NULL || net_is_address(setting->host)) {
            int rc = port->plan.listen(port->plan.arg, setting, setting->host, err);
            port->open = port->tried = rc == 0;
            return awaits_owner(port, rc) ? 0 : rc;
        }
        port->lookup = net_lookup_start(ports->net, setting->host, setting->port, on_answer, port);
        if (port->lookup == NULL) {
            on_answer(port, EAI_MEMORY, NULL);
        }
    }
    return port->answered ? use_answer(ports, port, err) : 0;
}

int ports_tend(struct ports *ports, struct error *err)
{
    int rc = 0;
    for (size_t i = 0; i < ports->count && rc == 0; i++) {
        rc = ports->all[i].open ? 0 : tend(ports, &ports->all[i], err);
        /* Its owner may have let go of a later one only for a moment. */
        if (!ports->all[i].open && ports->all[i].plan.retry == PORT_RETRY_WHILE_TAKEN) {
            break;
        }
    }
    return rc;
}

bool ports_all_tried(const struct ports *ports)
{
    for (size_t i = 0; i < ports->count; i++) {
        if (!ports->all[i].tried) {
            return false;
        }
    }
    return true;
}

bool ports_all_open(const struct ports *ports)
{
    for (size_t i = 0; i < ports->count; i++) {
        if (!ports->all[i].open) {
            return false;
        }
    }
    return true;
}
