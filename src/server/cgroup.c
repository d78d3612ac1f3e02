#include "server/cgroup.h"

#include "config/config.h"
#include "store/fs.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* No limit is written "max" in version 2 of cgroups. In version 1 it is "-1", or a number near 2^63. */
static uint64_t read_number(const char *path)
{
    char text[32] = "";
    struct error absent;
    (void)fs_read_start(fs_posix(), path, text, sizeof text - 1, &(size_t){0}, &absent);
    return isdigit((unsigned char)text[0]) ? strtoull(text, NULL, 10) : CGROUP_UNLIMITED;
}

/* An ancestor's limit counts too. And a container sees its own group at the top, whatever the group is
 * called. */
static uint64_t least_above(uint64_t least, const char *root, const char *hierarchy, char *group,
                            const char *file)
{
    for (;;) {
        char *path = must_format("%s/sys/fs/cgroup/%s%s/%s", root, hierarchy, group, file);
        uint64_t number = read_number(path);
        least = MIN(least, number);
        free(path);
        char *last_slash = strrchr(group, '/');
        if (last_slash == NULL) {
            return least;
        }
        *last_slash = '\0';
    }
}

static uint64_t find(const char *root, const char *controller, const char *name, const char *version_1_name)
{
    char *path = must_format("%s/proc/self/cgroup", root);
    FILE *file = fopen(path, "re");
    free(path);
    if (file == NULL) {
        return CGROUP_UNLIMITED;
    }
    char *line = NULL;
    size_t capacity = 0;
    uint64_t least = CGROUP_UNLIMITED;
    while (getline(&line, &capacity, file) > 0) {
        /* "ID:CONTROLLERS:GROUP", with no controllers in version 2. */
        char *rest = line;
        (void)strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        if (group && *controllers == '\0') {
            least = least_above(least, root, "", group, name);
        } else if (group && config_list_has(controllers, slice_of_text(controller))) {
            least = least_above(least, root, controller, group, version_1_name);
        }
    }
    free(line);
    (void)fclose(file);
    return least;
}

uint64_t cgroup_cpu_quota_us(const char *root)
{
    return find(root, "cpu", "cpu.max", "cpu.cfs_quota_us");
}

uint64_t cgroup_memory_bytes(const char *root)
{
    return find(root, "memory", "memory.max", "memory.limit_in_bytes");
}
