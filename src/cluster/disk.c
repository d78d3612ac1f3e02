/* The log lane as the loop sees it: what has been asked of the disk, and what follows when that is done. */
#include "cluster/internal.h"

#include <errno.h>

#define WINDOW_BYTES (512 * KIB)

/* The mark is saved once the log has been idle this long, or is this far behind a busy one. */
enum { MARK_IDLE_MS = 500, MARK_BUSY_MS = 1000, MARK_RETRY_MS = 10000 };

static void submit_unhurried(struct cluster *cluster)
{
    for (struct list_link *link; (link = list_pop(&cluster->unhurried));) {
        cluster->host.submit(cluster->host.arg, CONTAINER_OF(link, struct store_job, link));
    }
}

/* In the bulk lane, so that no write waits for it. */
static void save_mark_if_due(struct cluster *cluster)
{
    struct marker *marker = &cluster->marker;
    if (marker->behind_since_ms == NEVER || marker->saving || cluster->meta.ensemble_id == 0 ||
        cluster->now_ms < marker->behind_since_ms + MARK_IDLE_MS ||
        cluster->now_ms <
            MIN(cluster->log_progress_ms + MARK_IDLE_MS, marker->behind_since_ms + MARK_BUSY_MS)) {
        return;
    }
    struct store_job *job = store_job_new(STORE_SAVE_MARK);
    job->mark = (struct log_mark){cluster->meta.ensemble_id, marker->synced};
    marker->saving = true;
    marker->behind_since_ms = NEVER;
    disk_submit(cluster, job);
}

void disk_mark_saved(struct cluster *cluster, const struct store_job *job)
{
    cluster->marker.saving = false;
    if (job->error) {
        cluster->marker.behind_since_ms = cluster->now_ms + MARK_RETRY_MS;
        log_warn("could not record how far the log is synced, and will try again: %s", job->error->text);
    }
}

uint64_t disk_run(struct cluster *cluster)
{
    save_mark_if_due(cluster);
    if (cluster->now_ms >= cluster->unhurried_due_ms) {
        submit_unhurried(cluster);
    }
    return list_empty(&cluster->unhurried) ? NEVER : cluster->unhurried_due_ms;
}

void disk_free(struct cluster *cluster)
{
    for (struct list_link *link; (link = list_pop(&cluster->unhurried));) {
        store_job_free(CONTAINER_OF(link, struct store_job, link));
    }
    disk_close_window(&cluster->apply_window);
}

void disk_submit(struct cluster *cluster, struct store_job *job)
{
    if (store_job_lane(job) == STORE_LANE_LOG && cluster->log_jobs++ == 0) {
        cluster->log_progress_ms = cluster->now_ms;
    }
    if (list_empty(&cluster->unhurried)) {
        cluster->unhurried_due_ms = cluster->now_ms + UNHURRIED_WAIT_MS;
    }
    list_append(&cluster->unhurried, &job->link);
    if (job->kind != STORE_APPEND || !cluster->appending_unhurried) {
        submit_unhurried(cluster);
    }
}

void disk_submit_simple(struct cluster *cluster, enum store_job_kind kind, uint64_t index)
{
    struct store_job *job = store_job_new(kind);
    job->index = index;
    disk_submit(cluster, job);
}

void disk_save_meta(struct cluster *cluster)
{
    struct store_job *job = store_job_new(STORE_SAVE_META);
    meta_encode(&cluster->meta, &job->bytes);
    cluster->meta_writes++;
    disk_submit(cluster, job);
}

void disk_append(struct cluster *cluster, struct log_entry **entries, size_t count)
{
    struct journal *journal = &cluster->journal;
    if (entries[0]->index <= journal->last) {
        ASSERT(entries[0]->index > cluster->committed);
        journal_truncate(journal, entries[0]->index);
    }
    for (size_t i = 0; i < count; i++) {
        journal_append(journal, entries[i]);
    }
    struct store_job *job = store_job_new(STORE_APPEND);
    job->entries = entries;
    job->entry_count = count;
    job->index = cluster->committed;
    job->tag = journal->last;
    job->tag2 = journal->generation;
    disk_submit(cluster, job);
}

void disk_close_window(struct log_window *window)
{
    if (window->fetched) {
        store_job_free(window->fetched);
        window->fetched = NULL;
    }
}

/* An entry that was read before a truncation is still good if it has the term that the journal has there. */
static const struct log_entry *find_in_window(const struct journal *journal, const struct log_window *window,
                                              uint64_t index)
{
    const struct store_job *fetched = window->fetched;
    if (fetched == NULL || index - fetched->entries[0]->index >= fetched->entry_count) {
        return NULL;
    }
    const struct log_entry *entry = fetched->entries[index - fetched->entries[0]->index];
    return entry->term == journal_term(journal, index) ? entry : NULL;
}

const struct log_entry *disk_entry(struct cluster *cluster, struct log_window *window, uint64_t reader_id,
                                   uint64_t index)
{
    ASSERT(index >= cluster->journal.first && index <= cluster->journal.last);
    const struct log_entry *entry = find_in_window(&cluster->journal, window, index);
    if (entry) {
        return entry;
    }
    disk_close_window(window);
    entry = journal_cached(&cluster->journal, index);
    if (entry == NULL && !window->loading) {
        struct store_job *job = store_job_new(STORE_READ_ENTRIES);
        job->index = index;
        job->size = WINDOW_BYTES;
        job->tag = reader_id;
        window->loading = true;
        disk_submit(cluster, job);
    }
    return entry;
}

bool disk_stalled(const struct cluster *cluster)
{
    return cluster->log_jobs > 0 &&
           cluster->now_ms - cluster->log_progress_ms > 2 * (uint64_t)cluster->options.election_timeout_ms;
}

/* Takes the job. */
static void fill_window(struct cluster *cluster, struct store_job *job)
{
    struct peer *peer = peer_find(cluster, job->tag);
    struct log_window *window = peer ? &peer->feed.window : &cluster->apply_window;
    window->loading = false;
    disk_close_window(window);
    window->fetched = job;
    if (job->error) {
        disk_close_window(window);
    }
}

void disk_job_done(struct cluster *cluster, struct store_job *job)
{
    cluster->log_jobs--;
    cluster->log_progress_ms = cluster->now_ms;
    if (job->error && (job->kind != STORE_READ_ENTRIES || job->error->code != ENOENT)) {
        /* After a failed sync the kernel may have dropped the pages, so trying again would prove nothing. */
        cluster_fail(cluster, "%s", job->error->text);
    } else if (job->kind == STORE_READ_ENTRIES) {
        fill_window(cluster, job);
        return;
    } else if (job->kind == STORE_SAVE_META && --cluster->meta_writes == 0) {
        peers_meta_saved(cluster);
    } else if (job->kind == STORE_APPEND) {
        cluster->marker.synced = job->mark.synced;
        cluster->marker.behind_since_ms = MIN(cluster->marker.behind_since_ms, cluster->now_ms);
        if (job->tag2 == cluster->journal.generation) {
            cluster->journal.durable = MAX(cluster->journal.durable, job->tag);
        }
    }
    store_job_free(job);
}
