/* Where a server's log and its audit log go, and in which form. There is one set for the process. */
#pragma once

#include "config/config.h"

/* Names the file that stderr is, so that SIGHUP opens it anew. `paddock start` sets it. */
#define LOGS_STDERR_VARIABLE "PADDOCK_STDERR_FILE"

/* Keeps lines back until logs_open, since the settings that say where they go have warnings of their own. */
void logs_hold(void);
/* With a NULL `config`, and after a failure, lines go to stderr. Call logs_finish in any case. */
int logs_open(const struct config *config, struct error *err);
/* Whether logs_open would be allowed to write the files. It makes none. */
int logs_check(const struct config *config, struct error *err);

/* Before clients get replies: gives the lines so far a moment to be written. If an audit line can be written
 * nowhere, it ends the process. */
void logs_settle(void);
void logs_reopen(void);
uint64_t logs_dropped(void);

/* Before the process ends. It waits a second at most for each destination. */
void logs_finish(void);
/* For a signal handler that ends the process during the start. */
void logs_note_early_stop(void);
