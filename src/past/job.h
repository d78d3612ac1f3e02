/* A client's question about the past. The service makes it, and its host answers it on another thread. */
#pragma once

#include "fsm/machine.h"
#include "past/files.h"
#include "wire/past.h"

struct past_job {
    /* These do not change once it is submitted. */
    bool lists_changes;            /* or else nodes */
    bool is_brief;                 /* without data and ACLs */
    bool is_supers;                /* so it goes first, and has no time limit */
    struct past_question question; /* with no MOMENT_AGE */
    uint32_t limit;                /* of changes */
    unsigned rules;
    struct buf path, identities;
    struct applied_digest now; /* the log is on disk up to there */
    int64_t now_ms;

    /* The service may read the answer once it is done, and must not touch a job that it has abandoned. */
    _Atomic bool is_done, is_abandoned;
    enum wire_error error;
    const char *reason; /* a constant sentence, or NULL */
    struct past_span span;
    struct buf rows;

    struct list_link link; /* the host's */
};

struct past_bounds {
    int64_t floor_ms;   /* nothing older is shown */
    uint64_t bytes_max; /* of the tree and the answer together */
    uint64_t answer_bytes_max;
    struct slice shared_sasl_id;
};

/* Blocks, and fills in the answer with one replay. It leaves `is_done` to the caller. */
void past_job_run(struct past_job *job, struct past_files *files, struct past_bounds bounds);
void past_job_free(struct past_job *job);
