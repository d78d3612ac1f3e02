/* What a COMMAND_FOLLOW does to the state machine. */
#pragma once

#include "fsm/machine.h"

/* A step that does not fit is passed over, alike on every server. `outcome` gets a command if the step was
 * the transaction for one that this server has sent to Apache. */
void follow_step_apply(struct machine *machine, const struct client_command *step,
                       const struct state_context *live, struct apply_context *context,
                       struct outcome *outcome);
