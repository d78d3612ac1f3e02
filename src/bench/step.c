/* The running step's accounts: what has begun, ended and failed. */
#include "bench/load.h"
#include "cmdline/output.h"

#include <stdlib.h>

void load_fail(struct load *load, const char *format, ...)
{
    if (load->error.code == 0) {
        char *text;
        OUTPUT_FORMAT(text, format);
        (void)error_invalid(&load->error, "%s", text);
        free(text);
    }
}

bool load_may_begin(const struct load *load)
{
    return load->begun < load->step->count && load->now_ns < load->deadline_ns && load->error.code == 0 &&
           (load->signal == 0 || load->step->tidies);
}

void load_record(struct load *load, uint64_t since_ns)
{
    struct load_result *result = load->step->result;
    if (result) {
        uint64_t took_ns = load->now_ns - MIN(since_ns, load->now_ns);
        histogram_add(&result->latency_us, took_ns / NS_PER_US, 1);
        result->operations += load->now_ns <= load->deadline_ns;
    }
}

void load_begin(struct load_session *session)
{
    session->number = session->load->begun++;
    session->load->step->begin(session);
}

void load_end(struct load_session *session)
{
    struct load *load = session->load;
    load->ended++;
    load->progress_ns = load->now_ns;
    if (load->step->depth > 0 && load_may_begin(load)) {
        load_begin(session);
    }
}

void load_end_timed(struct load_session *session, uint64_t since_ns)
{
    load_record(session->load, since_ns);
    load_end(session);
}
