/* Apache ZooKeeper's data files, of releases 3.4 to 3.9. All of these functions block.
 * None changes a file that is there; fence.h alone does. */
#pragma once

#include "state/state.h"

/* As zoo.cfg gives them: the files lie in "version-2" under each. That folder itself may be named instead. */
struct apache_folder {
    const char *data_dir;
    const char *log_dir; /* NULL if it is the same */
};

struct apache_survey {
    bool has_data; /* any snapshot or log, even an empty or damaged one */
    /* The highest zxid in a snapshot's name or in the newest log. It changes when Apache writes more, and not
     * when the folder is copied or purged. */
    int64_t fingerprint;
    int64_t accepted_epoch; /* 0 if it never ran in an ensemble */
};

/* Reads only the names and the newest log. A folder that does not exist has no data. */
int apache_survey(const struct apache_folder *folder, struct apache_survey *survey, struct error *err);

/* Either function may be NULL. */
struct apache_listener {
    /* At the start of each file and then about once a megabyte. */
    void (*progress)(void *arg, const char *path, uint64_t done_bytes, uint64_t size_bytes);
    /* Tells an operator of something that does not stop the read, such as a torn last record. */
    void (*warn)(void *arg, const char *text);
    void *arg;
};

/* How the tree compares with the digest that Apache 3.6 and later record. Apache only logs a difference, and
 * can cause one itself: it miscounts when a write to the root is pipelined with one to a child. */
enum apache_digest { APACHE_DIGEST_ABSENT, APACHE_DIGEST_EQUAL, APACHE_DIGEST_DIFFERENT };

/* Where version-2 is for the logs. Apache makes it at each start. */
enum apache_log_folder { APACHE_LOGS_WITH_SNAPSHOTS, APACHE_LOGS_APART, APACHE_LOG_FOLDER_ABSENT };

struct apache_history {
    /* Of two servers, the one with the higher current_epoch, and then the higher last_zxid, is further on. */
    int64_t current_epoch, accepted_epoch, last_zxid;
    int64_t next_epoch_zxid; /* above every zxid that this server can have shown a client */
    int64_t fingerprint;     /* as apache_survey gave it before the read */
    enum apache_digest digest;

    int64_t snapshot_zxid; /* in the name of the one that was read; 0 if none was */
    int64_t fuzzy_zxid;    /* the latest write that it shows, which can be after its name */
    int64_t logged_zxid;   /* how far the logs reach; 0 if there is none */
    enum apache_log_folder log_folder;
};

/* Reads the newest valid snapshot and the logs after it. The caller owns the state, in which sessions have
 * the passwords that Apache gave them and /zookeeper/config is still Apache's: see state_bootstrap. NULL
 * after a gap or damage, with the file and offset in `err`. `listener` may be NULL. */
struct state *apache_read(const struct apache_folder *folder, const struct apache_listener *listener,
                          struct apache_history *history, struct error *err);

/* Fails if the files that gave `history` show that they lack writes, though they have no gap. */
int apache_check_whole(const struct apache_history *history, bool standalone, struct error *err);

struct apache_file_report {
    const char *path;
    bool is_log;
    uint64_t size_bytes;
    int64_t first_zxid, last_zxid; /* for a snapshot or a log with no record, both are the one in its name */
    uint64_t transactions, nodes, sessions;
    bool torn;          /* a log whose last record was never finished, which is no damage */
    const char *damage; /* NULL, or the cause with the file and offset */
};

/* Reads every snapshot and then every log, oldest first, and lends `visit` a report on each. Damage is
 * reported there and is no failure. Whether the files add up to one history is for apache_read to say. */
int apache_verify(const struct apache_folder *folder, const struct apache_listener *listener,
                  void (*visit)(void *arg, const struct apache_file_report *report), void *arg,
                  struct error *err);

/* What Apache must be set up for, to serve an export. */
struct apache_needs {
    bool extended_types;   /* there are TTL nodes */
    size_t node_bytes_max; /* the longest path or data, which jute.maxbuffer must allow */
};

/* Durably writes the state as one snapshot in `data_dir`/version-2, which is made if missing and must hold no
 * data. Sessions go along, so that their ephemerals last out their timeouts. Only those that began on Apache
 * can resume there, since it derives a password from the id. */
int apache_export(const struct state *state, const char *data_dir, struct apache_needs *needs,
                  struct error *err);
