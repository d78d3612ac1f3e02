#include <paddock/version.h>

int pdk_version(void)
{
    return PDK_VERSION;
}

const char *pdk_version_text(void)
{
    return PADDOCK_VERSION;
}
