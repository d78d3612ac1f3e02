#include "net/revocation.h"

#include "net/certificate_status.h"

#include <openssl/err.h>

struct revocation {
    unsigned holders;
    struct revocation_model model;
    struct list checks;        /* The first is running. */
    struct status_cache cache; /* only for the running check's thread */
};

struct revocation_check {
    struct list_link link;
    struct revocation *revocation;
    uv_loop_t *loop;
    uv_work_t work;
    STACK_OF(X509) * chain;
    void (*done)(void *arg, const char *why); /* NULL once cancelled */
    void *arg;
    int code;
    struct error err;
};

struct revocation *revocation_new(bool ocsp)
{
    static _Atomic uint64_t made;
    struct revocation *revocation = malloc(sizeof *revocation);
    if (revocation) {
        *revocation = (struct revocation){.holders = 1, .model = {++made, ocsp}};
    }
    return revocation;
}

struct revocation *revocation_hold(struct revocation *revocation)
{
    if (revocation) {
        revocation->holders++;
    }
    return revocation;
}

void revocation_release(struct revocation *revocation)
{
    if (revocation && --revocation->holders == 0) {
        status_cache_free(&revocation->cache);
        free(revocation);
    }
}

struct revocation_model revocation_model_of(const struct revocation *revocation)
{
    return revocation ? revocation->model : (struct revocation_model){0};
}

struct revocation *revocation_like(struct revocation **own, struct revocation_model model)
{
    if (revocation_model_of(*own).serial != model.serial) {
        revocation_release(*own);
        *own = revocation_new(model.ocsp);
        if (*own) {
            (*own)->model = model;
        }
    }
    return *own;
}

static void free_check(struct revocation_check *check)
{
    sk_X509_pop_free(check->chain, X509_free);
    revocation_release(check->revocation);
    free(check);
}

static void check_chain(uv_work_t *work)
{
    struct revocation_check *check = work->data;
    struct revocation *revocation = check->revocation;
    for (int i = sk_X509_num(check->chain) - 1; i > 0 && check->code == 0; i--) {
        check->code =
            certificate_status_check(&revocation->cache, sk_X509_value(check->chain, i - 1),
                                     sk_X509_value(check->chain, i), revocation->model.ocsp, &check->err);
    }
    ERR_clear_error();
    OPENSSL_thread_stop(); /* libuv's threads end after OpenSSL has cleaned up. */
}

static void on_checked(uv_work_t *work, int status);

static void run_first(const struct revocation *revocation)
{
    if (revocation->checks.first) {
        struct revocation_check *check =
            CONTAINER_OF(revocation->checks.first, struct revocation_check, link);
        ASSERT(uv_queue_work(check->loop, &check->work, check_chain, on_checked) == 0);
    }
}

static void on_checked(uv_work_t *work, int status)
{
    ASSERT(status == 0);
    struct revocation_check *check = work->data;
    list_remove(&check->revocation->checks, &check->link);
    run_first(check->revocation);
    if (check->done) {
        if (check->code != 0) {
            (void)error_wrap(&check->err, "TLS");
        }
        check->done(check->arg, check->code != 0 ? check->err.text : NULL);
    }
    free_check(check);
}

struct revocation_check *revocation_begin(struct revocation *revocation, uv_loop_t *loop,
                                          STACK_OF(X509) * chain, void (*done)(void *arg, const char *why),
                                          void *arg)
{
    struct revocation_check *check = malloc(sizeof *check);
    STACK_OF(X509) *copy = check ? X509_chain_up_ref(chain) : NULL;
    if (copy == NULL) {
        free(check);
        return NULL;
    }
    *check = (struct revocation_check){.revocation = revocation_hold(revocation),
                                       .loop = loop,
                                       .work.data = check,
                                       .chain = copy,
                                       .done = done,
                                       .arg = arg};
    list_append(&revocation->checks, &check->link);
    if (revocation->checks.first == &check->link) {
        run_first(revocation);
    }
    return check;
}

void revocation_cancel(struct revocation_check *check)
{
    check->done = NULL;
    if (check->revocation->checks.first != &check->link) {
        list_remove(&check->revocation->checks, &check->link);
        free_check(check);
    }
}
