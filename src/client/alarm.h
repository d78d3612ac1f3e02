/* Deadlines in order: an intrusive pairing heap, so that setting one cannot fail. Zeroed ones are ready. */
#pragma once

#include "base/base.h"

struct client;

struct alarm {
    struct alarm *child, *sibling;
    struct alarm **holder; /* the pointer to this alarm, or NULL while it is not set */
    int64_t at_ms;
    void (*ring)(struct client *client, struct alarm *alarm);
};

struct alarms {
    struct alarm *first;
};

/* Replaces any earlier setting. INT64_MAX is never. */
void client_alarm_set(struct alarms *alarms, struct alarm *alarm, int64_t at_ms);
void client_alarm_cancel(struct alarms *alarms, struct alarm *alarm);
