/* The web console's side of the admin port: its files, and the calls that its page makes. The calls belong to
 * the page that the same program serves, and are no public interface. */
#pragma once

#include "admin/guests.h"
#include "admin/http.h"
#include "admin/status.h"

void console_send_asset(struct http_request *request, const char *name);
/* A POST of a JSON object. The reply may come later. */
void console_answer(const struct monitor *monitor, struct guests *guests, struct http_request *request,
                    const char *name);
size_t console_body_bytes_max(const struct config *config);
