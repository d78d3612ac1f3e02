/* A resolver that asks nobody. Names that end in ".test" are 127.0.0.1, unless the folder TEST_NAMES holds a
 * file of that name, which says:
 *
 *     hang      no answer for as long as the file says so
 *     slow      the answer takes 1.5 s
 *     again     a temporary failure
 *     unknown   there is no such name
 *     both      ::1, and then 127.0.0.1
 *
 * Each look-up of such a name adds a line to the file "asked" there. */
#include <dlfcn.h>
#include <limits.h>
#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static FILE *open_in_folder(const char *name, const char *mode)
{
    char path[PATH_MAX];
    const char *folder = getenv("TEST_NAMES");
    (void)snprintf(path, sizeof path, "%s/%s", folder ? folder : ".", name);
    return fopen(path, mode);
}

static bool says(const char *name, const char *word)
{
    char text[16] = "";
    FILE *file = open_in_folder(name, "re");
    if (file == NULL) {
        return false;
    }
    bool same = fgets(text, sizeof text, file) && strcmp(text, word) == 0;
    (void)fclose(file);
    return same;
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req, struct addrinfo **pai)
{
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    const char *suffix = name ? strrchr(name, '.') : NULL;
    if (suffix == NULL || strcmp(suffix, ".test") != 0 || (req && req->ai_flags & AI_NUMERICHOST)) {
        return real(name, service, req, pai);
    }
    FILE *asked = open_in_folder("asked", "ae");
    if (asked) {
        (void)fprintf(asked, "%s\n", name);
        (void)fclose(asked);
    }
    while (says(name, "hang")) {
        (void)usleep(20000);
    }
    if (says(name, "slow")) {
        (void)usleep(1500000);
    }
    if (says(name, "again")) {
        return EAI_AGAIN;
    }
    if (says(name, "unknown")) {
        return EAI_NONAME;
    }
    if (says(name, "both") && real("::1", service, req, pai) == 0) {
        pai = &(*pai)->ai_next;
    }
    return real("127.0.0.1", service, req, pai);
}
