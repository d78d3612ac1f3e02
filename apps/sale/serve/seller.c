/* The sale itself:
 *
 *     take the product's lock
 *     raise the product's token in the store to the grant's, and commit
 *     check that the store has not gone back behind the product's mark
 *     take the waiting buyers, and do the slow work
 *     in one transaction, if the token is still ours: check the stock, decrement it, record the orders
 *     move the mark up to that commit, and only then tell the buyers
 *     release the lock
 *
 * The lock gives order and the token gives safety. A holder cannot know that it still holds the lock when its
 * write arrives, but once a later holder has raised the token, the store refuses that write.
 *
 * The same step settles a lost commit. The next hold raises the token first, so the lost write has either
 * landed or never will, and looking for its order ids tells which. A commit that the mark did not
 * take is settled in the same way. */
#include "serve/seller.h"

#include "ensemble.h"
#include "mark.h"

#include <inttypes.h>
#include <stdlib.h>

/* What the commits of one hold share. Without a lock there is no token and no mark. */
struct hold {
    struct sale sale; /* without purchases */
    struct mark mark;
};

static void refuse_earlier(struct turn *turn, enum outcome outcome, const char *cause)
{
    struct tickets tickets = TAILQ_HEAD_INITIALIZER(tickets);
    turn_take(turn, SELECT_EARLIER, &tickets);
    outbox_refuse(turn->options->outbox, &tickets, outcome, cause);
}

/* For a fault that no retry will mend. */
static enum store_status stop_selling(struct turn *turn)
{
    refuse_earlier(turn, OUTCOME_STOPPED,
                   "the sale of this product is stopped until the shop has checked it");
    return STORE_FAILED;
}

/* The ensemble gets as long to answer as the store. */
static pdk_deadline exchange_deadline(const struct turn *turn)
{
    return pdk_after_ms(turn->options->settings->store.timeout_ms);
}

bool seller_look_up(struct turn *turn, struct problem *problem)
{
    struct product product;
    enum store_status status = store_read_product(turn->store, turn->product, &product, problem);
    if (status == STORE_NO_PRODUCT) {
        refuse_earlier(turn, OUTCOME_NO_PRODUCT, problem->text);
        return true;
    }
    if (status != STORE_OK) {
        refuse_earlier(turn, OUTCOME_UNAVAILABLE, "the stock cannot be read at the moment");
        return false;
    }
    struct tickets tickets = TAILQ_HEAD_INITIALIZER(tickets);
    turn_take(turn, SELECT_EARLIER, &tickets);
    for (struct ticket *ticket = TAILQ_FIRST(&tickets); ticket; ticket = TAILQ_NEXT(ticket, link)) {
        ticket->outcome = OUTCOME_FOUND;
        ticket->found = product;
    }
    outbox_post(turn->options->outbox, &tickets);
    return true;
}

/* Tells each buyer what the store found for the purchase. */
static void post_results(struct turn *turn, struct tickets *tickets)
{
    for (struct ticket *ticket = TAILQ_FIRST(tickets); ticket; ticket = TAILQ_NEXT(ticket, link)) {
        ticket->outcome = *ticket->purchase.order_id ? OUTCOME_ORDERED : OUTCOME_SOLD_OUT;
    }
    outbox_post(turn->options->outbox, tickets);
}

/* The stock was read as 0 after these buyers came, so it needs no lock and no cache to refuse them. A key
 * that has an order still gets it. The mark may not cover that order yet, so it goes back in line for a hold,
 * and `*needs_hold` says so. */
static bool answer_sold_out(struct turn *turn, bool *needs_hold, struct problem *problem)
{
    struct tickets tickets = TAILQ_HEAD_INITIALIZER(tickets);
    struct tickets answered = TAILQ_HEAD_INITIALIZER(answered);
    turn_take(turn, SELECT_EARLIER, &tickets);
    bool read = true;
    for (struct ticket *ticket = TAILQ_FIRST(&tickets), *next; ticket && read; ticket = next) {
        next = TAILQ_NEXT(ticket, link);
        struct purchase *purchase = &ticket->purchase;
        purchase->order_id[0] = '\0';
        read = !*purchase->key || store_find_order(turn->store, turn->product, purchase, problem) == STORE_OK;
        if (read && (!*purchase->order_id || turn->lock == LOCK_NONE)) {
            ticket_move(&tickets, ticket, &answered);
        }
    }
    post_results(turn, &answered);
    *needs_hold = read && !TAILQ_EMPTY(&tickets);
    turn_put_back(turn, &tickets);
    return read;
}

/* One transaction for `count` tickets. Any that it does not answer stay in `tickets`. */
static enum store_status commit(struct turn *turn, struct hold *hold, struct tickets *tickets, size_t count,
                                struct problem *problem)
{
    struct sale attempt = hold->sale;
    attempt.ledger = hold->mark.ledger;
    attempt.purchases = must(calloc(count, sizeof(void *)));
    for (struct ticket *ticket = TAILQ_FIRST(tickets); ticket; ticket = TAILQ_NEXT(ticket, link)) {
        attempt.purchases[attempt.count++] = &ticket->purchase;
    }
    enum store_status status = store_sell(turn->store, &attempt, problem);
    if (status == STORE_OK && attempt.token != 0 &&
        !mark_advance(turn->options->client, &hold->mark, &attempt.ledger, exchange_deadline(turn),
                      problem)) {
        status = STORE_UNKNOWN;
    }
    for (size_t i = 0; status == STORE_UNKNOWN && i < count; i++) {
        attempt.purchases[i]->in_doubt = true;
    }
    free(attempt.purchases);
    if (status == STORE_OK) {
        hold->sale.stock = attempt.stock;
        post_results(turn, tickets);
    } else if (status == STORE_NO_PRODUCT) {
        outbox_refuse(turn->options->outbox, tickets, OUTCOME_NO_PRODUCT, "the product was removed");
    } else if (status == STORE_UNKNOWN && attempt.token == 0) { /* Without fencing it cannot be settled. */
        outbox_refuse(turn->options->outbox, tickets, OUTCOME_UNKNOWN, "");
    }
    return status;
}

/* A user's table may reject one order, say a name in a column of numbers. Halving the batch finds that buyer,
 * and serves the others in order. */
static enum store_status commit_around_rejects(struct turn *turn, struct hold *hold, struct tickets *tickets,
                                               size_t count, struct problem *problem)
{
    enum store_status status = commit(turn, hold, tickets, count, problem);
    if (status != STORE_REJECTED) {
        return status;
    }
    if (count == 1) {
        turn_report(turn, problem);
        outbox_refuse(turn->options->outbox, tickets, OUTCOME_BAD_INPUT,
                      "the shop does not accept this order for this userid");
        return STORE_OK;
    }
    struct tickets front = TAILQ_HEAD_INITIALIZER(front);
    for (size_t i = 0; i < count / 2; i++) {
        ticket_move(tickets, TAILQ_FIRST(tickets), &front);
    }
    status = commit_around_rejects(turn, hold, &front, count / 2, problem);
    if (status == STORE_OK) {
        return commit_around_rejects(turn, hold, tickets, count - count / 2, problem);
    }
    TAILQ_CONCAT(&front, tickets, link);
    TAILQ_CONCAT(tickets, &front, link);
    return status;
}

/* The holder before us may have sold the last one, and then there is nothing to work on. */
static enum store_status do_slow_work(struct turn *turn, struct sale *sale, struct problem *problem)
{
    struct product product = {.stock = sale->stock};
    if (sale->token != 0) {
        enum store_status status = store_read_product(turn->store, turn->product, &product, problem);
        if (status != STORE_OK) {
            return status;
        }
    }
    sale->sold_out = product.stock <= 0;
    if (!sale->sold_out) {
        sleep_ms(turn->options->settings->work_ms);
    }
    return STORE_OK;
}

static enum store_status serve_batch(struct turn *turn, struct hold hold, struct problem *problem)
{
    struct tickets tickets = TAILQ_HEAD_INITIALIZER(tickets);
    size_t count = turn_take(turn, SELECT_BATCH, &tickets);
    if (count == 0) {
        return STORE_OK;
    }
    enum store_status status =
        turn->options->settings->work_ms > 0 ? do_slow_work(turn, &hold.sale, problem) : STORE_OK;
    if (status == STORE_OK) {
        status = commit_around_rejects(turn, &hold, &tickets, count, problem);
    }
    turn_put_back(turn, &tickets);
    turn->on_sale = status == STORE_OK && hold.sale.stock > 0;
    return status;
}

/* A token above ours is normal after a lost lock. One above the ensemble's zxid was not made by it, and would
 * refuse every holder for ever. */
static enum store_status explain_higher_token(struct turn *turn, int64_t token, struct problem *problem)
{
    int64_t zxid;
    if (!ensemble_read_zxid(turn->options->client, exchange_deadline(turn), &zxid, problem)) {
        return STORE_FAILED;
    }
    if (token <= zxid) {
        return STORE_FENCED;
    }
    problem_set(problem,
                "the store's fencing token 0x%" PRIx64 " is above the ensemble's zxid 0x%" PRIx64
                ", so the ensemble was replaced. Stop every instance that uses the old one, then run "
                "`paddock-sale reset-tokens --store URL`",
                (uint64_t)token, (uint64_t)zxid);
    return stop_selling(turn);
}

/* Brings the mark level with the store. It is behind if a holder died between its commit and the mark. */
static enum store_status level_mark(struct turn *turn, struct mark *mark, struct problem *problem)
{
    pdk_client *client = turn->options->client;
    struct ledger ledger;
    if (!mark_read(client, turn->product, exchange_deadline(turn), mark, problem) ||
        store_read_ledger(turn->store, turn->product, &ledger, problem) != STORE_OK) {
        return STORE_FAILED;
    }
    if (!mark_is_covered(mark, &ledger, problem)) {
        return stop_selling(turn);
    }
    return mark_advance(client, mark, &ledger, exchange_deadline(turn), problem) ? STORE_OK : STORE_FAILED;
}

static enum store_status serve_fenced(struct turn *turn, int64_t token, struct problem *problem)
{
    int64_t highest;
    enum store_status status = store_raise_token(turn->store, turn->product, token, &highest, problem);
    if (status != STORE_OK) {
        return status;
    }
    if (highest > token) {
        return explain_higher_token(turn, highest, problem);
    }
    struct hold hold = {.sale = {.product = turn->product, .token = token}};
    status = level_mark(turn, &hold.mark, problem);
    return status == STORE_OK ? serve_batch(turn, hold, problem) : status;
}

/* Takes the locks of these kinds in this order, and serves with the last one's token. */
static enum store_status serve_locked(struct turn *turn, const enum lock_kind *kinds, size_t count,
                                      struct problem *problem)
{
    pdk_deadline deadline = turn_deadline(turn);
    if (deadline == 0) {
        return STORE_OK;
    }
    struct product_lock held = {0};
    enum store_status status = STORE_FAILED;
    if (product_lock(&held, turn->options->client, turn->product, *kinds, deadline, problem)) {
        status = count > 1 ? serve_locked(turn, kinds + 1, count - 1, problem)
                           : serve_fenced(turn, pdk_grant_token(held.grant), problem);
    }
    product_unlock(&held);
    return status;
}

/* The two kinds of lock do not exclude each other, and their holders could fence each other out for ever. So
 * the retry takes both. The fair one comes last, or its token would shut out those who queue behind it. */
static enum store_status serve_with_lock(struct turn *turn, struct problem *problem)
{
    static const enum lock_kind both[] = {LOCK_SIMPLE, LOCK_FAIR};
    enum store_status status = serve_locked(turn, &turn->lock, 1, problem);
    if (status == STORE_FENCED) {
        status = serve_locked(turn, both, ARRAY_COUNT(both), problem);
    }
    if (status == STORE_FENCED) {
        problem_set(problem, "the lock was lost twice in a row");
    }
    return status;
}

bool seller_sell(struct turn *turn, struct problem *problem)
{
    enum store_status status;
    struct product product = {0};
    if (turn->lock == LOCK_NONE || !(turn->on_sale || turn->in_doubt)) {
        status = store_read_product(turn->store, turn->product, &product, problem);
        if (status == STORE_NO_PRODUCT) {
            refuse_earlier(turn, OUTCOME_NO_PRODUCT, problem->text);
        }
        if (status != STORE_OK) {
            return status == STORE_NO_PRODUCT;
        }
        if (product.stock <= 0) {
            bool needs_hold;
            bool answered = answer_sold_out(turn, &needs_hold, problem);
            if (!needs_hold) {
                return answered;
            }
        }
    }
    status =
        turn->lock == LOCK_NONE
            ? serve_batch(turn, (struct hold){.sale = {.product = turn->product, .stock = product.stock}},
                          problem)
            : serve_with_lock(turn, problem);
    return status == STORE_OK || status == STORE_NO_PRODUCT;
}
