#include "recipes/name.h"

#include <stdio.h>
#include <sys/random.h>

const char *pdk_role_name(pdk_role role)
{
    return lock_role_name((enum lock_role)role);
}

bool name_draw_mark(struct mark *mark)
{
    uint16_t bits[8];
    if (getentropy(bits, sizeof bits) != 0) {
        return false;
    }
    (void)snprintf(mark->text, sizeof mark->text, "_c_%04x%04x-%04x-4%03x-%04x-%04x%04x%04x-", bits[0],
                   bits[1], bits[2], bits[3] & 0xfff, 0x8000 | (bits[4] & 0x3fff), bits[5], bits[6], bits[7]);
    return true;
}

/* A reader's twin too has kazoo's exclusive marker, since kazoo's Lock does not wait for the shared one. */
const char *name_marker(pdk_role role, size_t node)
{
    const char *markers[1 + TWINS] = {lock_role_marker((enum lock_role)role),
                                      role == PDK_ROLE_MUTEX ? "twin-__WRIT__" : "twin-lock-",
                                      "twin-__lock__"};
    return markers[node];
}

struct lock_name name_parse(const char *name)
{
    const char *slash = strrchr(name, '/');
    return lock_name_parse(slice_of_text(slash ? slash + 1 : name));
}
