#include "mark.h"

#include "ensemble.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#define MARK_PATH ENSEMBLE_ROOT "/{id}/mark"
#define MARK_JSON "{sI sI sI}"

static bool decode(const pdk_result *node, struct ledger *ledger)
{
    json_t *object = json_loadb(node->data, node->data_len, 0, NULL);
    json_int_t commits = 0;
    json_int_t orders = 0;
    json_int_t token = 0;
    bool valid = json_unpack(object, MARK_JSON, "commits", &commits, "orders", &orders, "token", &token) == 0;
    json_decref(object);
    *ledger = (struct ledger){commits, orders, token};
    return valid && commits >= 0 && commits < INT64_MAX && orders >= 0;
}

bool mark_read(pdk_client *client, int64_t product, pdk_deadline deadline, struct mark *mark,
               struct problem *problem)
{
    char *path = fill_in_id(MARK_PATH, product);
    pdk_result *node;
    pdk_status status = pdk_get(client, path, NULL, deadline, &node);
    *mark = (struct mark){.product = product, .exists = status == PDK_OK};
    bool known = status == PDK_OK || status == PDK_NO_NODE || problem_set(problem, "%s", pdk_error());
    if (mark->exists) {
        mark->version = node->stat.version;
        known = decode(node, &mark->ledger) || problem_set(problem, "the node %s does not hold a mark", path);
    }
    pdk_result_free(node);
    free(path);
    return known;
}

bool mark_is_covered(const struct mark *mark, const struct ledger *ledger, struct problem *problem)
{
    return ledger->commits > mark->ledger.commits || ledger_equals(ledger, &mark->ledger) ||
           problem_set(
               problem,
               "the store has gone back in time, or is another one: %" PRId64 " orders were confirmed, "
               "and it %s %" PRId64 ". Bring back the newer data, or go on with "
               "`paddock-sale resume %" PRId64 " COUNT`, where COUNT is the stock that is really left",
               mark->ledger.orders,
               ledger->orders < mark->ledger.orders ? "has only" : "lacks some of them, though it has",
               ledger->orders, mark->product);
}

static pdk_status write_mark(pdk_client *client, struct mark *mark, const struct ledger *ledger,
                             pdk_deadline deadline)
{
    json_t *object = must(json_pack(MARK_JSON, "commits", (json_int_t)ledger->commits, "orders",
                                    (json_int_t)ledger->orders, "token", (json_int_t)ledger->token));
    char *text = must(json_dumps(object, JSON_COMPACT));
    char *path = fill_in_id(MARK_PATH, mark->product);
    pdk_stat stat = {0};
    pdk_status status =
        mark->exists ? pdk_set(client, path, text, strlen(text), mark->version, deadline, &stat)
                     : pdk_create(client, path, text, strlen(text), PDK_CONTAINER_PARENTS, deadline, NULL);
    if (status == PDK_OK) {
        *mark = (struct mark){mark->product, *ledger, true, stat.version};
    }
    free(path);
    free(text);
    json_decref(object);
    return status;
}

/* True if the mark may now differ from what was read, so that reading it again tells what to do. */
static bool calls_for_a_read(pdk_status status)
{
    return status == PDK_OUTCOME_UNKNOWN || status == PDK_SESSION_LOST || status == PDK_BAD_VERSION ||
           status == PDK_NODE_EXISTS || status == PDK_NO_NODE;
}

bool mark_advance(pdk_client *client, struct mark *mark, const struct ledger *ledger, pdk_deadline deadline,
                  struct problem *problem)
{
    while (ledger->commits > mark->ledger.commits) {
        pdk_status status = write_mark(client, mark, ledger, deadline);
        if (status == PDK_OK) {
            return true;
        }
        if (!calls_for_a_read(status)) {
            return problem_set(problem, "%s", pdk_error());
        }
        if (!mark_read(client, mark->product, deadline, mark, problem)) {
            return false;
        }
    }
    return ledger_equals(ledger, &mark->ledger) ||
           problem_set(problem, "another instance has moved the mark");
}
