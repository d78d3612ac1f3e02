#include "cli/control/invocation.h"

#include "base/log.h"
#include "cli/command.h"
#include "cli/common/output.h"
#include "cli/common/system.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

/* Carries the folder across the shell, and tells the second run that its scripts are done. */
#define SOURCED "PADDOCK_SOURCED_FOLDER"

int report_failure(const struct error *err, int status)
{
    output_complain("%s", err->text);
    return status;
}

char *own_program(void)
{
    char path[PATH_MAX];
    size_t size = sizeof path;
    return must_strdup(uv_exepath(path, &size) == 0 ? path : program_invocation_name);
}

/* Returns only on failure. */
static int rerun_after_scripts(const char *folder, int argc, char **argv)
{
    static char script[] = "set -a; ZOOCFGDIR=$" SOURCED "; paddock_command=(\"$0\" \"$@\")\n"
                           "for paddock_script in \"$ZOOCFGDIR\"/{zookeeper-env.sh,java.env}; do\n"
                           "    if [ -e \"$paddock_script\" ]; then\n"
                           "        [ -r \"$paddock_script\" ] || { . \"$paddock_script\"; exit 1; }\n"
                           "        . \"$paddock_script\"\n"
                           "    fi\n"
                           "done\n"
                           "exec \"${paddock_command[@]}\"";
    char *program = own_program();
    char *head[] = {"bash", "-c", script, program};
    char **all = must_zalloc(sizeof head + (size_t)(argc + 1) * sizeof *argv);
    memcpy(mempcpy(all, head, sizeof head), argv, (size_t)argc * sizeof *argv);
    if (setenv(SOURCED, folder, 1) == 0) {
        (void)execvp(head[0], all);
    }
    struct error err;
    (void)error_set(&err, errno, "run bash for the scripts in %s", folder);
    free(all);
    free(program);
    return report_failure(&err, EXIT_FAILURE);
}

static char *config_path(const char *folder, const char *file)
{
    file = file ? file : environment_value("ZOOCFG");
    if (folder && !(file && strchr(file, '/'))) {
        return must_format("%s/%s", folder, file ? file : "zoo.cfg");
    }
    return file ? must_strdup(file) : NULL;
}

int invocation_run(int argc, char **argv, const char *options, int (*command)(const struct invocation *))
{
    struct invocation invocation = {0};
    const char *folder = environment_value("ZOOCFGDIR");
    const char *file = NULL;
    for (int at = 1; at < argc; at++) {
        if (strcmp(argv[at], "--config") == 0 && at + 1 < argc) {
            folder = argv[++at];
        } else if (!invocation.option && config_list_has(options, slice_of_text(argv[at]))) {
            invocation.option = argv[at];
        } else if (!file && argv[at][0] != '-') {
            file = argv[at];
        } else {
            output_complain("\"%s\" does not belong here; see `paddock %s --help`", argv[at], argv[0]);
            return EXIT_USAGE;
        }
    }
    if (folder && !getenv(SOURCED) &&
        (folder_has(folder, "zookeeper-env.sh") || folder_has(folder, "java.env"))) {
        return rerun_after_scripts(folder, argc, argv);
    }
    invocation.config_path = config_path(folder, file);
    int status = command(&invocation);
    free(invocation.config_path);
    return status;
}

void invocation_announce(const struct invocation *invocation)
{
    (void)fprintf(stderr, "Using config: %s\n",
                  invocation->config_path ? invocation->config_path : "the defaults");
}

static void print_warning(void *out, enum log_level level, const char *line)
{
    (void)level;
    if (out) {
        (void)fprintf(out, "paddock: warning: %s\n", line);
    }
}

struct config *invocation_load_config(const char *path, bool show_warnings, struct error *err)
{
    log_redirect(print_warning, show_warnings ? stderr : NULL);
    return config_load(path, err);
}
