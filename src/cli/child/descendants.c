#include "cli/child/descendants.h"

#include "base/buf.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct process {
    pid_t pid, parent, group;
    bool spared, descends;
};

struct processes {
    struct process *all;
    size_t count;
};

/* The file starts "PID (NAME) STATE PARENT GROUP", and the name may hold any character. */
static bool read_process(int proc_fd, const char *name, struct process *process)
{
    char path[NAME_MAX + sizeof "/stat"], text[256] = "";
    (void)snprintf(path, sizeof path, "%s/stat", name);
    int fd = openat(proc_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    char *at = read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    (void)close(fd);
    if (at) {
        *process = (struct process){.pid = (pid_t)strtol(text, NULL, 10)};
        process->parent = (pid_t)strtol(at + strlen(") S"), &at, 10);
        process->group = (pid_t)strtol(at, NULL, 10);
    }
    return at != NULL;
}

static struct processes read_processes(void)
{
    struct buf found = {0};
    DIR *proc = opendir("/proc");
    struct process process;
    /* The /proc of another PID namespace has numbers that mean other processes to kill(). */
    bool is_ours = proc && read_process(dirfd(proc), "self", &process) && process.pid == getpid();
    for (const struct dirent *entry; is_ours && (entry = readdir(proc));) {
        if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9' &&
            read_process(dirfd(proc), entry->d_name, &process)) {
            buf_put(&found, &process, sizeof process);
        }
    }
    if (proc) {
        (void)closedir(proc);
    }
    return (struct processes){(void *)found.data, found.len / sizeof process};
}

static int compare_pids(const void *left, const void *right)
{
    return ((const struct process *)left)->pid - ((const struct process *)right)->pid;
}

static int compare_groups(const void *left, const void *right)
{
    return ((const struct process *)left)->group - ((const struct process *)right)->group;
}

static struct process *find(struct processes processes, pid_t pid)
{
    return bsearch(&(struct process){.pid = pid}, processes.all, processes.count, sizeof *processes.all,
                   compare_pids);
}

/* Every process, with our descendants marked. */
static struct processes survey(const struct descendants *spared)
{
    struct processes processes = read_processes();
    if (processes.count == 0) {
        return processes;
    }
    qsort(processes.all, processes.count, sizeof *processes.all, compare_pids);
    for (size_t i = 0; spared && i < spared->count; i++) {
        struct process *process = find(processes, spared->pids[i]);
        if (process) {
            process->spared = true;
        }
    }
    /* Parents come first, except where the ids have wrapped round, so this takes few passes. */
    pid_t self = getpid();
    for (bool grew = true; grew;) {
        grew = false;
        for (struct process *process = processes.all; process < processes.all + processes.count; process++) {
            const struct process *parent = find(processes, process->parent);
            if (!process->descends && !process->spared && parent &&
                (parent->descends || parent->pid == self)) {
                process->descends = grew = true;
            }
        }
    }
    return processes;
}

struct descendants descendants_list(const struct descendants *spared)
{
    struct processes processes = survey(spared);
    struct buf pids = {0};
    for (size_t i = 0; i < processes.count; i++) {
        if (processes.all[i].descends) {
            buf_put(&pids, &processes.all[i].pid, sizeof(pid_t));
        }
    }
    free(processes.all);
    return (struct descendants){(void *)pids.data, pids.len / sizeof(pid_t)};
}

static void signal_and_wake(pid_t target, int number)
{
    (void)kill(target, number);
    (void)kill(target, SIGCONT);
}

/* A group of descendants alone is signalled as one, which also reaches what they forked since the survey. */
static bool signal_group(const struct process *members, size_t count, int number)
{
    size_t ours = 0;
    for (size_t i = 0; i < count; i++) {
        ours += members[i].descends;
    }
    if (ours == count && members->group > 1) { /* To kill(), 0 is our own group and -1 is everyone. */
        signal_and_wake(-members->group, number);
        return true;
    }
    for (size_t i = 0; i < count; i++) {
        if (members[i].descends) {
            signal_and_wake(members[i].pid, number);
        }
    }
    return ours > 0;
}

bool descendants_signal(const struct descendants *spared, int number)
{
    struct processes processes = survey(spared);
    if (processes.count == 0) {
        return false;
    }
    qsort(processes.all, processes.count, sizeof *processes.all, compare_groups);
    bool found = false;
    for (size_t first = 0, end = 0; first < processes.count; first = end) {
        while (end < processes.count && processes.all[end].group == processes.all[first].group) {
            end++;
        }
        found |= signal_group(processes.all + first, end - first, number);
    }
    free(processes.all);
    return found;
}
