/* The fence, which keeps a stopped member of an Apache ensemble from starting again. Its acceptedEpoch gets
 * some words after the number. Apache cannot parse them, so it prints them and exits. All of this blocks. */
#pragma once

#include "apache/apache.h"
#include "base/buf.h"

/* Durably. The caller must hold Apache's client port, which shows that Apache is not running. */
int apache_fence(const struct apache_folder *folder, struct error *err);
int apache_lift_fence(const struct apache_folder *folder, struct error *err);
/* Fails unless this process could fence it and read its logs. */
int apache_check_reach(const struct apache_folder *folder, struct error *err);
/* False too if that cannot be read. */
bool apache_is_fenced(const struct apache_folder *folder);

/* How a fenced member's history ends. */
struct apache_ending {
    int64_t current_epoch, accepted_epoch; /* both 0 if it has no data */
    int64_t last_zxid;                     /* in any log or snapshot */
    int64_t reconfig_zxid;                 /* of the last reconfig among those after the given zxid; or 0 */
    struct buf tail; /* those transactions, each with its length, as far as APACHE_TAIL_BYTES_MAX */
};

#define APACHE_TAIL_BYTES_MAX (16 * MIB)

/* The caller frees the tail, whatever the result. */
int apache_read_ending(const struct apache_folder *folder, int64_t after_zxid, struct apache_ending *ending,
                       struct error *err);
