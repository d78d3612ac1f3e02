/* Three schedulers take turns to lead. Each writes only within its own term, and a bystander follows who
 * leads. */
#include "example.h"

#include <semaphore.h>

enum { SCHEDULERS = 3 };

static sem_t announced;

static void announce(void *arg, const char *id, int64_t token)
{
    (void)arg;
    (void)token;
    printf("leader: %s\n", id ? id : "none");
    sem_post(&announced);
}

/* A leader can be frozen right after it has checked that it leads. So the servers check, with the write. */
static pdk_status write_plan(pdk_election *election, int64_t token, const char *plan)
{
    pdk_op set = pdk_op_of(PDK_OP_SET, "/scheduler/plan");
    set.data = plan;
    set.data_len = strlen(plan);
    return pdk_election_multi(election, token, &set, 1, soon(), NULL);
}

int main(int argc, char **argv)
{
    static const char *const ids[SCHEDULERS] = {"a", "b", "c"};
    pdk_client *clients[SCHEDULERS], *bystander = open_client(argc, argv);
    pdk_election *elections[SCHEDULERS];
    pdk_observer *observer;
    sem_init(&announced, 0, 0);
    put(bystander, "/scheduler/plan", "");
    must(pdk_observer_open(bystander, "/scheduler/election", announce, NULL, soon(), &observer));
    sem_wait(&announced);

    for (int i = 0; i < SCHEDULERS; i++) {
        clients[i] = open_client(argc, argv);
        must(pdk_election_join(clients[i], "/scheduler/election", ids[i], NULL, NULL, soon(), &elections[i]));
    }
    for (int i = 0; i < SCHEDULERS; i++) {
        int64_t token;
        must(pdk_election_wait(elections[i], soon(), &token));
        sem_wait(&announced);
        for (int j = i; j < SCHEDULERS; j++) {
            pdk_status status = write_plan(elections[j], pdk_election_token(elections[j]), ids[j]);
            printf("%s writes the plan: %s\n", ids[j], pdk_status_name(status));
        }
        /* Work outside the ensemble carries the token, and must have stopped by this deadline. */
        if (pdk_after_ms(1000) < pdk_election_safe_until(elections[i], token)) {
            printf("%s has time for a job of one second\n", ids[i]);
        }
        must(pdk_election_leave(elections[i], soon()));
        pdk_close(clients[i]);
    }
    sem_wait(&announced);
    pdk_observer_close(observer);
    pdk_close(bystander);
    return 0;
}
