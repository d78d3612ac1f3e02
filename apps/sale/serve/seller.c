/* The sale itself:
 *
 *     take the product's lock
 *     raise the product's token in the store to the grant's, and commit
 *     take the waiting buyers, and do the slow work
 *     in one transaction, if the token is still ours: check the stock, decrement it, record the orders
 *     release the lock
 *
 * The lock gives order and the token gives safety. A holder cannot know that it still holds the lock when its
 * write arrives, but once a later holder has raised the token, the store refuses that write.
 *
 * The same step settles a lost commit. The next hold raises the token first, so the lost write has either
 * landed or never will, and looking for its order ids tells which. */
#include "serve/seller.h"

#include "serve/ensemble.h"

#include <inttypes.h>
#include <stdlib.h>

static void refuse_earlier(struct turn *turn, enum outcome outcome, const struct problem *problem)
{
    struct tickets tickets = TAILQ_HEAD_INITIALIZER(tickets);
    turn_take(turn, SELECT_EARLIER, &tickets);
    outbox_refuse(turn->options->outbox, &tickets, outcome, problem->text);
}

bool seller_look_up(struct turn *turn, struct problem *problem)
{
    struct product product;
    enum store_status status = store_read_product(turn->store, turn->product, &product, problem);
    if (status != STORE_OK) {
        refuse_earlier(turn, status == STORE_NO_PRODUCT ? OUTCOME_NO_PRODUCT : OUTCOME_UNAVAILABLE, problem);
        return status == STORE_NO_PRODUCT;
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
 * that has an order still gets it: that order was committed before the stock ran out. */
static bool answer_sold_out(struct turn *turn, struct problem *problem)
{
    struct tickets tickets = TAILQ_HEAD_INITIALIZER(tickets);
    turn_take(turn, SELECT_EARLIER, &tickets);
    for (struct ticket *ticket = TAILQ_FIRST(&tickets); ticket; ticket = TAILQ_NEXT(ticket, link)) {
        struct purchase *purchase = &ticket->purchase;
        purchase->order_id[0] = '\0';
        if (*purchase->key && store_find_order(turn->store, turn->product, purchase, problem) != STORE_OK) {
            turn_put_back(turn, &tickets);
            return false;
        }
    }
    post_results(turn, &tickets);
    return true;
}

/* One transaction for `count` tickets. Any that it does not answer stay in `tickets`. */
static enum store_status commit(struct turn *turn, struct sale *sale, struct tickets *tickets, size_t count,
                                struct problem *problem)
{
    struct sale attempt = {sale->product, sale->token, sale->stock, must(calloc(count, sizeof(void *))), 0};
    for (struct ticket *ticket = TAILQ_FIRST(tickets); ticket; ticket = TAILQ_NEXT(ticket, link)) {
        attempt.purchases[attempt.count++] = &ticket->purchase;
    }
    enum store_status status = store_sell(turn->store, &attempt, problem);
    for (size_t i = 0; status == STORE_UNKNOWN && i < count; i++) {
        attempt.purchases[i]->in_doubt = true;
    }
    free(attempt.purchases);
    if (status == STORE_OK) {
        sale->stock = attempt.stock;
        post_results(turn, tickets);
    } else if (status == STORE_NO_PRODUCT) {
        outbox_refuse(turn->options->outbox, tickets, OUTCOME_NO_PRODUCT, "the product was removed");
    } else if (status == STORE_UNKNOWN && sale->token == 0) { /* Without fencing it cannot be settled. */
        outbox_refuse(turn->options->outbox, tickets, OUTCOME_UNKNOWN, problem->text);
    }
    return status;
}

/* A user's table may reject one order, say a name in a column of numbers. Halving the batch finds that buyer,
 * and serves the others in order. */
static enum store_status commit_around_rejects(struct turn *turn, struct sale *sale, struct tickets *tickets,
                                               size_t count, struct problem *problem)
{
    enum store_status status = commit(turn, sale, tickets, count, problem);
    if (status != STORE_REJECTED) {
        return status;
    }
    if (count == 1) {
        outbox_refuse(turn->options->outbox, tickets, OUTCOME_BAD_INPUT, problem->text);
        return STORE_OK;
    }
    struct tickets front = TAILQ_HEAD_INITIALIZER(front);
    for (size_t i = 0; i < count / 2; i++) {
        ticket_move(tickets, TAILQ_FIRST(tickets), &front);
    }
    status = commit_around_rejects(turn, sale, &front, count / 2, problem);
    if (status == STORE_OK) {
        return commit_around_rejects(turn, sale, tickets, count - count / 2, problem);
    }
    TAILQ_CONCAT(&front, tickets, link);
    TAILQ_CONCAT(tickets, &front, link);
    return status;
}

static enum store_status serve_batch(struct turn *turn, struct sale sale, struct problem *problem)
{
    struct tickets tickets = TAILQ_HEAD_INITIALIZER(tickets);
    size_t count = turn_take(turn, SELECT_BATCH, &tickets);
    if (count == 0) {
        return STORE_OK;
    }
    if (turn->options->settings->work_ms > 0) {
        sleep_ms(turn->options->settings->work_ms);
    }
    enum store_status status = commit_around_rejects(turn, &sale, &tickets, count, problem);
    turn_put_back(turn, &tickets);
    turn->on_sale = status == STORE_OK && sale.stock > 0;
    return status;
}

/* A token above ours is normal after a lost lock. One above the ensemble's zxid was not made by it, and would
 * refuse every holder for ever. */
static enum store_status explain_higher_token(struct turn *turn, int64_t token, struct problem *problem)
{
    int64_t zxid;
    if (!ensemble_read_zxid(turn->options->client, turn_deadline_ns(turn), &zxid, problem)) {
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
    refuse_earlier(turn, OUTCOME_UNAVAILABLE, problem);
    return STORE_FAILED;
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
    return serve_batch(turn, (struct sale){.product = turn->product, .token = token}, problem);
}

/* Takes the locks of these kinds in this order, and serves with the last one's token. */
static enum store_status serve_locked(struct turn *turn, const enum lock_kind *kinds, size_t count,
                                      struct problem *problem)
{
    int64_t deadline_ns = turn_deadline_ns(turn);
    if (deadline_ns == 0) {
        return STORE_OK;
    }
    struct product_lock held = {0};
    enum store_status status = STORE_FAILED;
    if (product_lock(&held, turn->options->client, turn->product, *kinds, deadline_ns, problem)) {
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
            refuse_earlier(turn, OUTCOME_NO_PRODUCT, problem);
        }
        if (status != STORE_OK) {
            return status == STORE_NO_PRODUCT;
        }
        if (product.stock <= 0) {
            return answer_sold_out(turn, problem);
        }
    }
    status = turn->lock == LOCK_NONE
                 ? serve_batch(turn, (struct sale){.product = turn->product, .stock = product.stock}, problem)
                 : serve_with_lock(turn, problem);
    return status == STORE_OK || status == STORE_NO_PRODUCT;
}
