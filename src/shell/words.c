#include "shell/words.h"

#include <string.h>

static const char SPACES[] = " \t\r\n\v\f";

const char *words_split(char *line, struct words *words)
{
    words->count = 0;
    for (char *at = line + strspn(line, SPACES); *at; at += strspn(at, SPACES)) {
        if (words->count == WORDS_MAX) {
            return "Too many arguments. Data with spaces needs quotes.";
        }
        char *end = NULL;
        if (*at == '"' || *at == '\'') {
            end = strchr(at + 1, *at);
            at++; /* A quote that is never closed is dropped. */
        }
        if (end && end[1] && !strchr(SPACES, end[1])) {
            return "Text follows a closing quote. There are no escapes: put \" inside '...', or ' inside "
                   "\"...\".";
        }
        words->all[words->count++] = (struct word){at, end != NULL};
        at = end ? end : at + strcspn(at, SPACES);
        if (*at) {
            *at++ = '\0';
        }
    }
    return NULL;
}
