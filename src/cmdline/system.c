#include "cmdline/system.h"

#include "net/secret_file.h"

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

sigset_t signal_set(const int *numbers)
{
    sigset_t set;
    (void)sigemptyset(&set);
    for (; *numbers != 0; numbers++) {
        (void)sigaddset(&set, *numbers);
    }
    return set;
}

void signal_add_unless_ignored(sigset_t *set, int number)
{
    if (!signal_is_ignored(number)) {
        (void)sigaddset(set, number);
    }
}

void signal_mask(int how, int number)
{
    sigset_t one = signal_set((const int[]){number, 0});
    (void)pthread_sigmask(how, &one, NULL);
}

bool process_file_has(pid_t pid, const char *name, const char *text)
{
    char *path = must_format("/proc/%d/%s", pid, name);
    struct slice contents;
    struct error ignored;
    bool found = false;
    if (secret_file_read(path, &contents, &ignored) == 0) {
        found = memmem(contents.data, contents.len, text, strlen(text)) != NULL;
        secret_file_free(contents);
    }
    free(path);
    return found;
}
