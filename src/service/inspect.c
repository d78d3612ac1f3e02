#include "service/internal.h"

const struct service_metrics *service_metrics(const struct service *service)
{
    return &service->metrics;
}

struct inquiries *service_inquiries(const struct service *service)
{
    return service->inquiries;
}

void service_each_queue(const struct service *service, bool (*visit)(void *arg, struct slice path), void *arg)
{
    grants_each_queue(&service->grants, visit, arg);
}

uint64_t service_confirmed_ms(const struct service *service)
{
    return service->proof.confirmed_ms;
}

void service_reset_traffic(struct service *service)
{
    service->metrics.traffic = (struct traffic){0};
}

void service_reset_connection_traffic(struct service *service)
{
    LIST_EACH (link, &service->established) {
        CONTAINER_OF(link, struct connection, link)->traffic = (struct traffic){0};
    }
}

struct connection_view connection_view(const struct connection *connection)
{
    const struct service *service = connection->service;
    const struct cluster_host *host = cluster_host(service->cluster);
    int64_t age_ms = (int64_t)(service->now_ms - connection->opened_ms);
    return (struct connection_view){.handle = connection->handle,
                                    .address = connection_address(connection),
                                    .port = connection->port,
                                    .secure = connection->secure,
                                    .reading = connection->reading,
                                    .writing = unsent_bytes(connection) > 0,
                                    .session_id = connection->caller.session_id,
                                    .timeout_ms = connection->timeout_ms,
                                    .identities = connection->caller.identities,
                                    .outstanding_requests = connection->waiting_count,
                                    .watches = connection->watch_count,
                                    .traffic = connection->traffic,
                                    .established_wall_ms = host->wall_clock_ms(host->arg) - age_ms,
                                    .last_opcode = connection->last_opcode,
                                    .last_xid = connection->last_xid,
                                    .last_zxid = connection->last_zxid,
                                    .last_response_ms = connection->last_response_ms,
                                    .last_latency_us = connection->last_latency_us};
}

void service_each_connection(const struct service *service,
                             void (*visit)(void *arg, const struct connection *), void *arg)
{
    LIST_EACH (link, &service->established) {
        visit(arg, CONTAINER_OF(link, struct connection, link));
    }
    LIST_EACH (link, &service->newcomers) {
        visit(arg, CONTAINER_OF(link, struct connection, link));
    }
}
