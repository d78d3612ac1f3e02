#include "client/alarm.h"

static void hold(struct alarm **holder, struct alarm *alarm)
{
    *holder = alarm;
    if (alarm) {
        alarm->holder = holder;
    }
}

/* Joins two heaps. The caller sets the new root's holder and sibling. */
static struct alarm *meld(struct alarm *a, struct alarm *b)
{
    if (a == NULL || b == NULL) {
        return a ? a : b;
    }
    struct alarm *root = b->at_ms < a->at_ms ? b : a;
    struct alarm *other = root == a ? b : a;
    hold(&other->sibling, root->child);
    hold(&root->child, other);
    return root;
}

/* In pairs and then backwards, which is what keeps the heap shallow. */
static struct alarm *meld_siblings(struct alarm *first)
{
    struct alarm *pairs = NULL;
    while (first) {
        struct alarm *rest = first->sibling ? first->sibling->sibling : NULL;
        struct alarm *pair = meld(first, first->sibling);
        pair->sibling = pairs;
        pairs = pair;
        first = rest;
    }
    struct alarm *root = NULL;
    while (pairs) {
        struct alarm *rest = pairs->sibling;
        root = meld(root, pairs);
        pairs = rest;
    }
    return root;
}

static void add(struct alarms *alarms, struct alarm *heap)
{
    hold(&alarms->first, meld(alarms->first, heap));
    if (alarms->first) {
        alarms->first->sibling = NULL;
    }
}

void client_alarm_cancel(struct alarms *alarms, struct alarm *alarm)
{
    if (alarm->holder) {
        hold(alarm->holder, alarm->sibling);
        add(alarms, meld_siblings(alarm->child));
        alarm->holder = NULL;
        alarm->child = NULL;
    }
}

void client_alarm_set(struct alarms *alarms, struct alarm *alarm, int64_t at_ms)
{
    client_alarm_cancel(alarms, alarm);
    alarm->at_ms = at_ms;
    if (at_ms != INT64_MAX) {
        add(alarms, alarm);
    }
}
