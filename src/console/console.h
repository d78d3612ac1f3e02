/* The web console's side of the admin port: its files, and the calls that its page makes. The calls belong to
 * the page that the same program serves, and are no public interface. */
#pragma once

#include "monitor/http.h"
#include "monitor/status.h"

struct console;

/* The monitor must outlive it. */
struct console *console_new(uv_loop_t *loop, const struct monitor *monitor);
/* Replies to the calls that still wait, so call it before the HTTP port closes and the service is freed. */
void console_close(struct console *console);

void console_send_asset(struct http_request *request, const char *name);
/* A POST of a JSON object. The reply may come later. */
void console_answer(struct console *console, struct http_request *request, const char *name);
size_t console_body_bytes_max(const struct config *config);
