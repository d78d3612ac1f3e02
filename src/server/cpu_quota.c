#include "server/cpu_quota.h"

#include "config/config.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* No quota is written "max" in version 2 of cgroups, and "-1" in version 1. */
static bool starts_with_digit(const char *path)
{
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return false;
    }
    bool digit = isdigit(fgetc(file)) != 0;
    (void)fclose(file);
    return digit;
}

/* An ancestor's quota counts too. And a container sees its own group at the top, whatever the group is
 * called. */
static bool group_has_quota(const char *root, const char *hierarchy, char *group, const char *file)
{
    for (;;) {
        char *path = must_format("%s/sys/fs/cgroup%s%s/%s", root, hierarchy, group, file);
        bool found = starts_with_digit(path);
        free(path);
        char *last_slash = strrchr(group, '/');
        if (found || last_slash == NULL) {
            return found;
        }
        *last_slash = '\0';
    }
}

/* "ID:CONTROLLERS:GROUP", with no controllers in version 2. */
static bool line_has_quota(const char *root, char *line)
{
    (void)strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    char *group = strsep(&line, "\n");
    if (group == NULL) {
        return false;
    }
    if (*controllers == '\0') {
        return group_has_quota(root, "", group, "cpu.max");
    }
    return config_list_has(controllers, SLICE_LITERAL("cpu")) &&
           group_has_quota(root, "/cpu", group, "cpu.cfs_quota_us");
}

bool cpu_quota_applies(const char *root)
{
    char *path = must_format("%s/proc/self/cgroup", root);
    FILE *file = fopen(path, "re");
    free(path);
    if (file == NULL) {
        return false;
    }
    char *line = NULL;
    size_t capacity = 0;
    bool found = false;
    while (!found && getline(&line, &capacity, file) > 0) {
        found = line_has_quota(root, line);
    }
    free(line);
    (void)fclose(file);
    return found;
}
