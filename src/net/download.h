/* Internal: fetching what an authority has signed. It blocks, for 5 s at most once the name has resolved.
 * An HTTPS server's own certificate is not checked, since the signature on what it sends is. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Both append to `reply`, which must be fallible. This one takes http:, https: and file: addresses. */
int download_get(const char *url, struct buf *reply, struct error *err);
int download_post(const char *url, const char *content_type, struct slice request, struct buf *reply,
                  struct error *err);
