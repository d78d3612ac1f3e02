/* A loop with a listener on loopback and both ends of a connection, each recording what happens to it. */
#pragma once

#include "base/buf.h"
#include "net/net.h"
#include "net/tls.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct rig_end {
    struct net_stream *stream;
    struct buf received;
    unsigned opens, reads, drains, finishes, failures;
    char why[256];
    bool pause_when_opened, close_when_received;
};

struct rig {
    uv_loop_t loop;
    uv_timer_t turn_limit;
    uint64_t deadline_ms;
    struct net *net;
    struct net_listener *listener;
    struct net_tls *server_tls, *client_tls; /* the rig frees them */
    struct rig_end server, client;
    unsigned accepts, starvations;
};

extern const struct net_handlers rig_handlers; /* for a struct rig_end */

#define RIG_RUN_UNTIL(rig, condition)                                                                        \
    while (!(condition)) {                                                                                   \
        rig_turn(rig, #condition);                                                                           \
    }

/* For cmocka. Tearing down proves that no handle is left. */
int rig_set_up(void **state);
int rig_tear_down(void **state);

/* Makes a temporary folder the current one, and has `script` fill it. It is removed at exit. */
void rig_enter_folder(const char *script, const char *argument);

struct net_tls *rig_tls(struct net_tls_options options);
void rig_listen(struct rig *rig, const char *host);
void rig_dial(struct rig *rig, const char *host);
/* Listens, dials, and waits until both ends are open. */
void rig_connect(struct rig *rig);
/* Closes the stream, if there is one, and forgets what happened. */
void rig_reset(struct rig_end *end);
/* Checks that bytes get from one end to the other. */
void rig_pass(struct rig *rig, struct rig_end *from, struct rig_end *to);

void rig_turn(struct rig *rig, const char *awaited);
/* Checks that the loop sleeps when left alone for a moment. */
void rig_expect_rest(struct rig *rig);
void expect_contains(const char *text, const char *part);
