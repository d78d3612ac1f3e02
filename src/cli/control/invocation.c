#include "cli/control/invocation.h"

#include "base/archive.h"
#include "base/log.h"
#include "cmdline/command.h"
#include "cmdline/output.h"
#include "cmdline/system.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

int report_failure(const struct error *err, int status)
{
    output_complain("%s", err->text);
    return status;
}

char *own_program(void)
{
    if (archive_launcher()) {
        return must_strdup(archive_launcher());
    }
    char path[PATH_MAX];
    size_t size = sizeof path;
    return must_strdup(uv_exepath(path, &size) == 0 ? path : program_invocation_name);
}

static char *config_path(const struct scripts *scripts, const char *file)
{
    const char *folder = environment_value("ZOOCFGDIR") ? scripts_value(scripts, "ZOOCFGDIR") : NULL;
    file = file ? file : scripts_value(scripts, "ZOOCFG");
    if (folder && !(file && strchr(file, '/'))) {
        return must_format("%s/%s", folder, file ? file : "zoo.cfg");
    }
    return file ? must_strdup(file) : NULL;
}

/* The scripts of the configuration folder may name another file. Those beside a file cannot. */
static void run_scripts(struct invocation *invocation, const char *file)
{
    static const char *const adopted[] = {"ZOOPIDFILE", "ZOO_LOG_DIR"};
    struct scripts *scripts = &invocation->scripts;
    invocation->config_path = config_path(scripts, file);
    scripts_run(scripts, invocation->config_path);
    if (scripts->folder_was_named) {
        free(invocation->config_path);
        invocation->config_path = config_path(scripts, file);
    }
    for (size_t i = 0; scripts->variables && i < ARRAY_COUNT(adopted); i++) {
        const char *value = scripts_value(scripts, adopted[i]);
        (void)setenv(adopted[i], value ? value : "", 1);
    }
}

struct invocation invocation_parse_or_exit(int argc, char **argv, const char *options)
{
    struct invocation invocation = {0};
    const char *file = NULL;
    for (int at = 1; at < argc; at++) {
        if (strcmp(argv[at], "--config") == 0 && at + 1 < argc) {
            (void)setenv("ZOOCFGDIR", argv[++at], 1); /* A server that we start must find it too. */
        } else if (!invocation.option && config_list_has(options, slice_of_text(argv[at]))) {
            invocation.option = argv[at];
        } else if (!file && argv[at][0] != '-') {
            file = argv[at];
        } else {
            output_complain("\"%s\" does not belong here; see `paddock %s --help`", argv[at], argv[0]);
            exit(EXIT_USAGE);
        }
    }
    run_scripts(&invocation, file);
    return invocation;
}

void invocation_free(struct invocation *invocation)
{
    config_free(invocation->config);
    scripts_free(&invocation->scripts);
    free(invocation->config_path);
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

struct config *invocation_load_config(struct invocation *invocation, bool show_warnings, struct error *err)
{
    log_redirect(print_warning, show_warnings ? stderr : NULL);
    invocation->config = config_load_after(&invocation->scripts, invocation->config_path, err);
    return invocation->config;
}
