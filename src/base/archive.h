/* Running from the archive that carries its own libraries. Its launcher puts a few variables before the
 * user's, where getenv finds them first. They lead those libraries to their plug-ins, and would mislead any
 * other program. */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <unistd.h>

/* The first of them, whose value is the launcher's path. */
#define ARCHIVE_LAUNCHER_PREFIX "PADDOCK_LAUNCHER="

enum { ARCHIVE_VARIABLE_COUNT = 4 };

/* NULL unless this process runs from the archive. */
static inline const char *archive_launcher(void)
{
    for (size_t i = 0; i < ARCHIVE_VARIABLE_COUNT; i++) {
        if (environ[i] == NULL) {
            return NULL;
        }
    }
    size_t length = strlen(ARCHIVE_LAUNCHER_PREFIX);
    return strncmp(environ[0], ARCHIVE_LAUNCHER_PREFIX, length) == 0 ? environ[0] + length : NULL;
}

/* The environment to give another program. Lent until the next setenv. */
static inline char **archive_users_environment(void)
{
    return archive_launcher() ? environ + ARCHIVE_VARIABLE_COUNT : environ;
}
