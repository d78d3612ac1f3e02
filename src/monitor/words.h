/* The four-letter words on the client port. */
#pragma once

#include "monitor/status.h"

/* As service_host's answer_word, with a monitor as `arg`. */
bool words_answer(void *arg, struct slice input, struct buf *reply, struct word_sequel *sequel);
