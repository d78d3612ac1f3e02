/* What a COMMAND_FOLLOW does to the state machine. */
#pragma once

#include "fsm/machine.h"

/* A step that does not fit is passed over, alike on every server. `outcome` gets a command if the step was
 * the transaction for one that this server has sent to Apache. The end of a session takes its
 * ephemerals off `*ephemerals_left`, and is left unfinished if they are more. */
void follow_step_apply(struct machine *machine, const struct client_command *step,
                       const struct state_context *live, struct apply_context *context,
                       size_t *ephemerals_left, struct outcome *outcome);
