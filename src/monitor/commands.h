/* ZooKeeper's admin commands over HTTP. */
#pragma once

#include "monitor/http.h"
#include "monitor/status.h"

/* `name` is what follows the command URL and its slash. With an empty one, the reply lists the commands. */
void commands_answer(struct monitor *monitor, struct http_request *request, const char *name);
void commands_refuse_restore(struct http_request *request);
