/* What the service asks of a connection. service.h has what the host asks. */
#pragma once

#include "service/tracker.h"
#include "service/turns.h"
#include "service/watches.h"

/* It takes over the endpoint. The rest must outlive it. */
struct connection *connection_new(struct endpoint *endpoint, struct tracker *tracker, struct watches *watches,
                                  struct inquiries *inquiries, struct turns *turns);
/* Answers its oldest command. True if connection_answer_reads must run before the next command is applied. */
bool connection_command_applied(struct connection *connection, const struct outcome *outcome);
void connection_answer_reads(struct connection *connection);
/* Goes on with its waiting requests and its input. */
void connection_resume(struct connection *connection);
/* Sends its output, or closes it. This is the only call that frees a connection. */
void connection_flush(struct connection *connection);
