/* ZooKeeper's scripts go on after any failure, and so start a server without the flags that a broken line
 * should have set. Here the failures that can lose a flag are faults: a script that cannot be read or parsed,
 * and a failed command that holds a -D flag. Others are not, such as a call to a Java that is gone. */
#include "config/scripts.h"

#include "base/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTPUT_BYTES_MAX (4 * MIB)

static const char *const script_names[] = {"environment", "zookeeper-env.sh", "java.env"};

/* Takes the folder as $1, and prints NAME=value for each variable, with a NUL after each. No message quotes a
 * command, which may hold a password. */
static char driver[] =
    "exec {paddock_out}>&1 1>&2\n"
    "paddock_start=$PWD\n"
    "paddock_fail() { paddock_fault=${paddock_fault:-$1}; }\n"
    "paddock_on_error() {\n"
    "    local place=${BASH_SOURCE[1]-}:${BASH_LINENO[0]}\n"
    "    [ \"${BASH_SOURCE[1]-}\" ] || return 0\n"
    "    case $1 in\n"
    "    *'<('*) ;;\n"
    "    '. '* | 'source '*) eval \"set -- $1\"\n"
    "        [ -r \"${2-}\" ] || paddock_fail \"$place: it runs ${2-}, which cannot be read\" ;;\n"
    "    *Dzookeeper.* | *Djava.security.* | *Djute.*)\n"
    "        paddock_fail \"$place: this line has a -D flag, and failed. Check its quotes and blanks, "
    "and\"\\\n"
    "' that the file has no byte-order mark' ;;\n"
    "    esac\n"
    "}\n"
    "paddock_is_script() {\n"
    "    paddock_script=$1\n"
    "    [[ (-e $1 || -L $1) && ! -d $1 ]] || return 1\n"
    "    [ -r \"$1\" ] || { paddock_fail \"$1: it cannot be read\"; return 1; }\n"
    "    [[ $(<\"$1\") != *$'\\r'[!$'\\r\\n']* ]] || paddock_fail \"$1: a line ends in CR alone; save it "
    "with LF\"\n"
    "    \"$BASH\" -O extglob -n \"$1\" 2>/dev/null || paddock_fail \"$1: it has a syntax error\"\n"
    "}\n"
    "trap 'paddock_on_error \"$BASH_COMMAND\"' ERR; set -E\n"
    /* What zkEnv.sh has set by the time that it runs them. */
    "ZOOCFGDIR=$1; [[ $1 = /* ]] || ZOOCFGDIR=$PWD/$1; shift\n"
    "ZOOKEEPER_PREFIX=${ZOOBINDIR:-$ZOOCFGDIR}/..; ZOOBINDIR=${ZOOBINDIR:-$ZOOKEEPER_PREFIX/bin}\n"
    /* Debian's two count for their flags. Their paths are the package's, even in a copy of the folder. */
    "if paddock_is_script \"$ZOOCFGDIR/environment\"; then\n"
    "    paddock_paths=(\"$ZOOCFGDIR\" \"${ZOOCFG-}\" \"${ZOO_LOG_DIR-}\")\n"
    "    paddock_etc=${ZOOCFGDIR%/zookeeper/conf*}\n"
    "    if [ \"$ZOOCFGDIR\" -ef /etc/zookeeper/conf ]; then paddock_etc=/etc; fi\n"
    "    . \"$paddock_script\"\n"
    "    if paddock_is_script \"$paddock_etc/default/zookeeper\"; then . \"$paddock_script\"; fi\n"
    "    ZOOCFGDIR=${paddock_paths[0]} ZOOCFG=${paddock_paths[1]} ZOO_LOG_DIR=${paddock_paths[2]}\n"
    "fi\n"
    "if paddock_is_script \"$ZOOCFGDIR/zookeeper-env.sh\"; then . \"$paddock_script\"; fi\n"
    "[[ ${ZOOCFG-} = */* ]] || ZOOCFG=$ZOOCFGDIR/${ZOOCFG:-zoo.cfg}\n"
    "if paddock_is_script \"$ZOOCFGDIR/java.env\"; then . \"$paddock_script\"; fi\n"
    "unset IFS; [ . -ef \"$paddock_start\" ] || paddock_moved_to=$PWD\n"
    "eval 'set --' '\"${!'{{A..Z},_}'@}\"' paddock_moved_to paddock_fault\n"
    "for paddock_name; do printf '%s=%s\\0' \"$paddock_name\" \"${!paddock_name-}\"; done >&$paddock_out\n";

const char *variables_find(char *const *variables, const char *name)
{
    size_t length = strlen(name);
    for (; variables && *variables; variables++) {
        if (strncmp(*variables, name, length) == 0 && (*variables)[length] == '=') {
            return (*variables)[length + 1] ? *variables + length + 1 : NULL;
        }
    }
    return NULL;
}

const char *scripts_value(const struct scripts *scripts, const char *name)
{
    return variables_find(scripts->variables ? scripts->variables : environ, name);
}

/* In a folder such as /tmp, anyone could have put a script beside the file. */
static bool is_planted(const struct stat *script, const char *folder, const char *config_path)
{
    struct stat about;
    if (script->st_uid == 0 || script->st_uid == geteuid() ||
        (stat(config_path, &about) == 0 && about.st_uid == script->st_uid)) {
        return false;
    }
    return stat(folder, &about) == 0 && (about.st_mode & S_IWOTH);
}

/* Takes over `folder`, which may be NULL. `beside` is the file that led there, or NULL if it was named. */
static void consider_folder(struct scripts *scripts, char *folder, const char *beside)
{
    bool found = false;
    for (size_t i = 0; folder && !scripts->folder && i < ARRAY_COUNT(script_names); i++) {
        char *path = must_format("%s/%s", folder, script_names[i]);
        struct stat about;
        if (lstat(path, &about) == 0 && !S_ISDIR(about.st_mode)) {
            found = true;
            if (beside && is_planted(&about, folder, beside)) {
                (void)error_invalid(
                    &scripts->fault,
                    "%s: it is another user's, in a folder that anyone can write to. To run it all "
                    "the same, name that folder in ZOOCFGDIR",
                    path);
            }
        }
        free(path);
    }
    if (found) {
        scripts->folder = folder;
        scripts->folder_was_named = beside == NULL;
    } else {
        free(folder);
    }
}

/* Takes over `path`, which may be NULL. */
static char *folder_of(char *path)
{
    char *folder = path ? must_strdup(dirname(path)) : NULL;
    free(path);
    return folder;
}

/* stdin may hold a backup, so the scripts get none. */
static int run_driver(char *folder, int output_fd)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigset_t all;
    (void)sigfillset(&all);
    (void)sigemptyset(&none);
    (void)posix_spawn_file_actions_init(&files);
    (void)posix_spawn_file_actions_adddup2(&files, output_fd, STDOUT_FILENO);
    (void)posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    (void)posix_spawnattr_init(&attributes);
    (void)posix_spawnattr_setsigmask(&attributes, &none);
    (void)posix_spawnattr_setsigdefault(&attributes, &all);
    (void)posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    char *arguments[] = {"bash", "--norc", "-c", driver, "paddock", folder, NULL};
    pid_t pid = 0;
    int code = posix_spawnp(&pid, arguments[0], &files, &attributes, arguments, archive_users_environment());
    (void)posix_spawn_file_actions_destroy(&files);
    (void)posix_spawnattr_destroy(&attributes);
    while (code == 0 && waitpid(pid, NULL, 0) < 0 && errno == EINTR) {
    }
    return code;
}

/* Through a file and not a pipe, which a process that a script left running would hold open. */
static int collect_output(struct scripts *scripts)
{
    int fd = memfd_create("variables", MFD_CLOEXEC);
    int code = fd < 0 ? errno : run_driver(scripts->folder, fd);
    if (code == 0) {
        size_t size = MIN((size_t)lseek(fd, 0, SEEK_END), OUTPUT_BYTES_MAX);
        (void)buf_grow(&scripts->output, size + 1);
        ssize_t count = pread(fd, scripts->output.data, size, 0);
        scripts->output.len = (size_t)MAX(count, 0);
        scripts->output.data[scripts->output.len] = '\0';
    }
    (void)close(fd);
    return code ? error_set(&scripts->fault, code, "run bash for the scripts in %s", scripts->folder) : 0;
}

static void take_variables(struct scripts *scripts)
{
    char **all = NULL;
    size_t count = 0;
    char *last = "";
    for (size_t at = 0; at < scripts->output.len; at += strlen(last) + 1) {
        last = (char *)scripts->output.data + at;
        all = must_realloc(all, (count + 2) * sizeof *all);
        all[count++] = last;
        all[count] = NULL;
    }
    if (!slice_starts_with(slice_of_text(last), SLICE_LITERAL("paddock_fault="))) {
        (void)error_invalid(&scripts->fault, "%s: a script in it ended the shell before the flags were read",
                            scripts->folder);
        free(all);
        return;
    }
    scripts->variables = all;
    scripts->working_folder = variables_find(scripts->variables, "paddock_moved_to");
    const char *fault = variables_find(scripts->variables, "paddock_fault");
    if (fault) {
        (void)error_invalid(&scripts->fault, "%s", fault);
    }
}

void scripts_run(struct scripts *scripts, const char *config_path)
{
    *scripts = (struct scripts){0};
    if (config_path == NULL) {
        return;
    }
    const char *named = variables_find(environ, "ZOOCFGDIR");
    consider_folder(scripts, named ? must_strdup(named) : NULL, NULL);
    consider_folder(scripts, folder_of(must_strdup(config_path)), config_path);
    consider_folder(scripts, folder_of(realpath(config_path, NULL)), config_path);
    if (scripts->folder && scripts->fault.code == 0 && collect_output(scripts) == 0) {
        take_variables(scripts);
    }
}

void scripts_free(struct scripts *scripts)
{
    free(scripts->folder);
    free(scripts->variables);
    buf_free(&scripts->output);
}
