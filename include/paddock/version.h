/* The release of these headers, and of the library that a program runs with. */
#pragma once

#include <paddock/types.h>

#define PDK_VERSION_MAJOR 0
#define PDK_VERSION_MINOR 1
#define PDK_VERSION_PATCH 0

/* A release as one number, which rises with each: #if PDK_VERSION >= PDK_VERSION_OF(0, 1, 0) */
#define PDK_VERSION_OF(major, minor, patch) (1000000 * (major) + 1000 * (minor) + (patch))
#define PDK_VERSION PDK_VERSION_OF(PDK_VERSION_MAJOR, PDK_VERSION_MINOR, PDK_VERSION_PATCH)

/* The library's PDK_VERSION. A shared library may be newer than the program's headers. */
PDK_API int pdk_version(void);

/* The same as text, such as "0.1.0". */
PDK_API const char *pdk_version_text(void);
