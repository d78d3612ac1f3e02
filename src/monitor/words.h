/* The four-letter words on the client port. */
#pragma once

#include "monitor/status.h"

/* As service_host's answer_word. */
bool words_answer(struct monitor *monitor, struct slice input, struct buf *reply, struct word_sequel *sequel);
