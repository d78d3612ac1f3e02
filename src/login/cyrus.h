/* What both sides of a login need of Cyrus SASL, which runs the mechanisms. */
#pragma once

#include "base/error.h"

#include <sasl/sasl.h>

#define CYRUS_DIGEST "DIGEST-MD5"
#define CYRUS_KERBEROS "GSSAPI"

/* Cyrus declares every callback as int (*)(void). */
#define CYRUS_CALLBACK(function) ((int (*)(void))(void (*)(void))(function))

enum { CYRUS_CAUSE_BYTES = 256 };

/* Call before each of Cyrus's two initialisations. Unless told how, Cyrus takes no locks. */
void cyrus_use_threads(void);
/* After one of those. The error names the package that has the plug-in. */
int cyrus_check_mechanism(const char *mechanism, struct error *err);

/* ZooKeeper's protocol has no place for a security layer. Gives Cyrus's result. */
int cyrus_refuse_security_layer(sasl_conn_t *connection);

/* A connection's SASL_CB_LOG, since only there does Cyrus tell why Kerberos failed. It puts that in `cause`,
 * which has CYRUS_CAUSE_BYTES or is NULL, and drops all else. */
int cyrus_note_cause(void *cause, int level, const char *message);
