/* Subtrees and their changes as a command's result, in text or JSON. */
#pragma once

#include "shell/call.h"
#include "subtree/compare.h"

json_t *changes_json_of_node(const char *top, const struct subtree_node *node);
/* The first `count_max`, with paths below `top`. */
void changes_reply(struct call *call, const char *top, const struct subtree_changes *changes,
                   size_t count_max);
