/* Reading one of Apache's transaction logs: a header, records, and then zeros that it set aside for more.
 * A record is the Adler-32 of its payload in 8 bytes, the payload's length, the payload, and the letter B. */
#pragma once

#include "apache/listing.h"
#include "apache/replay.h"

/* The transaction is lent. A nonzero result stops the read, and `err` then gains the file and offset. */
typedef int (*transaction_visitor)(void *arg, const struct transaction *transaction, struct error *err);

/* `torn` tells whether the last record was left unfinished, as by a crash. The listener hears of it too. */
int apache_read_log(const struct apache_file *file, const struct apache_listener *listener,
                    transaction_visitor visit, void *arg, bool *torn, struct error *err);
