#include "cmdline/system.h"

#include "base/base.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

const char *environment_value(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool folder_has(const char *folder, const char *name)
{
    char *path = must_format("%s/%s", folder, name);
    bool found = access(path, F_OK) == 0;
    free(path);
    return found;
}

uint32_t system_random(void)
{
    uint32_t number;
    ASSERT(getentropy(&number, sizeof number) == 0);
    return number;
}

bool signal_is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}
