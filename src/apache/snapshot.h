/* Reading one of Apache's snapshots: a header, a body (snapshot_body.h), and a checksum of all that.
 * From 3.6 a digest and a second checksum may follow. */
#pragma once

#include "apache/listing.h"
#include "apache/replay.h"

/* Into a new replay. After a failure that holds part of the file, and is of no use. */
int apache_read_snapshot(const struct apache_file *file, const struct apache_listener *listener,
                         struct replay *replay, struct error *err);
