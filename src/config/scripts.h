/* The shell scripts that ZooKeeper's start scripts run from the configuration folder, and the variables that
 * they leave. They run in a shell of their own, so this process's environment stays as it is. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct scripts {
    char *folder;               /* whose scripts ran; NULL if there were none */
    bool folder_was_named;      /* by ZOOCFGDIR */
    char **variables;           /* in the form of `environ`; NULL if none ran to the end */
    const char *working_folder; /* NULL unless a script changed it */
    /* If its code is not 0, a flag may have been lost. */
    struct error fault;
    struct buf output; /* private */
};

/* Runs the scripts of the first folder that has any: ZOOCFGDIR, the folder of `config_path`, or that of the
 * file which it links to. A NULL `config_path` has none. This blocks, and always needs scripts_free. */
void scripts_run(struct scripts *scripts, const char *config_path);
void scripts_free(struct scripts *scripts);

/* As the scripts left it, or else as this process has it. */
const char *scripts_value(const struct scripts *scripts, const char *name);
/* Both give NULL if it is unset or empty. */
const char *variables_find(char *const *variables, const char *name);
