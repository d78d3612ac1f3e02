/* Putting a question or an order to every member, and answering theirs. A member that cannot be asked, or
 * does not answer within a second, is named as missing. Nothing is sent twice: whoever asked soon asks again.
 */
#pragma once

#include "cluster/cluster.h"
#include "wire/facts.h"

/* Of a question's subjects, and of one member's facts. */
#define INQUIRY_BYTES_MAX (256 * KIB)

/* Whether a member has lately been heard from. A link to a frozen one stays up for much longer. */
bool member_is_heard(const struct cluster *cluster, const struct peer_view *peer);

struct inquiries;
struct inquiry;

/* Appends this server's facts, INQUIRY_BYTES_MAX at most. False if it had to leave some out. */
typedef bool (*inquiry_answerer)(void *arg, const struct question *question, struct buf *facts);
/* `findings` is for findings_decode, and lent. */
typedef void (*inquiry_callback)(void *arg, struct slice findings);

/* The cluster must outlive it. */
struct inquiries *inquiries_new(struct cluster *cluster, inquiry_answerer answer, void *arg);
void inquiries_free(struct inquiries *inquiries);
/* Ends those that have waited long enough. */
void inquiries_expire(struct inquiries *inquiries);
/* Ends all of them, with what has come so far. */
void inquiries_end(struct inquiries *inquiries);

/* `done` runs once, unless the inquiry is cancelled first. If it ran inside this call, this gives NULL. */
struct inquiry *inquiry_start(struct inquiries *inquiries, const struct question *question,
                              inquiry_callback done, void *arg);
void inquiry_cancel(struct inquiry *inquiry);
