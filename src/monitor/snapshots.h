/* ZooKeeper 3.9's HTTP command `snapshot`. What it sends is a backup, as `paddock restore` reads it. */
#pragma once

#include "monitor/http.h"
#include "monitor/status.h"

struct snapshots;

/* `monitor` must outlive it. */
struct snapshots *snapshots_new(uv_loop_t *loop, struct monitor *monitor);
/* Ends every request. Before the port is closed; its memory goes once the loop has run dry. */
void snapshots_close(struct snapshots *snapshots);

void snapshots_answer(struct snapshots *snapshots, struct http_request *request);
