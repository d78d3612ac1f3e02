#include "config/spelling.h"

#include <ctype.h>
#include <string.h>

enum { KEY_BYTES_MAX = 96 };

static size_t take_letters(const char *key, char letters[static KEY_BYTES_MAX])
{
    size_t length = strlen(key);
    size_t count = 0;
    for (key += length - MIN(length, KEY_BYTES_MAX); *key; key++) {
        if (isalnum((unsigned char)*key)) {
            letters[count++] = (char)tolower((unsigned char)*key);
        }
    }
    return count;
}

size_t spelling_distance(const char *meant, const char *written, bool any_prefix)
{
    char a[KEY_BYTES_MAX];
    char b[KEY_BYTES_MAX];
    size_t a_length = take_letters(meant, a);
    size_t b_length = take_letters(written, b);
    size_t row[KEY_BYTES_MAX + 1];
    for (size_t i = 0; i <= a_length; i++) {
        row[i] = i;
    }
    for (size_t j = 0; j < b_length; j++) {
        size_t diagonal = row[0];
        row[0] += !any_prefix;
        for (size_t i = 1; i <= a_length; i++) {
            size_t replaced = diagonal + (a[i - 1] != b[j]);
            diagonal = row[i];
            row[i] = MIN(replaced, MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[a_length];
}
