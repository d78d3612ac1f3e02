#include "cmdline/title.h"

#include "base/base.h"

#include <string.h>
#include <uv.h>

static char **shown, **copy;

char **title_prepare(int argc, char **argv)
{
    shown = argv;
    copy = uv_setup_args(argc, argv);
    ASSERT(copy != shown);
    return copy;
}

static size_t index_of(const char *text)
{
    size_t index = 0;
    while (copy[index] && (uintptr_t)text - (uintptr_t)copy[index] > strlen(copy[index])) {
        index++;
    }
    ASSERT(copy[index]);
    return index;
}

void title_mask(const char *secret)
{
    size_t index = index_of(secret);
    memset(shown[index] + (secret - copy[index]), 'x', strlen(secret));
}

void title_end_after(const char *argument)
{
    for (size_t index = index_of(argument) + 1; copy[index]; index++) {
        memset(shown[index], '\0', strlen(copy[index]));
    }
}

void title_replace(const char *name)
{
    (void)uv_set_process_title(name);
}
