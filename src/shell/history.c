#include "shell/history.h"

#include "cmdline/output.h"
#include "cmdline/system.h"
#include "shell/verbs.h"

#include <errno.h>
#include <stdlib.h>

static History *load(const char *path)
{
    History *lines = history_init();
    ASSERT(lines);
    HistEvent event;
    (void)history(lines, &event, H_SETSIZE, SHELL_LINES_KEPT);
    (void)history(lines, &event, H_SETUNIQUE, 1);
    if (path) {
        (void)history(lines, &event, H_LOAD, path);
    }
    return lines;
}

void history_file_open(struct history_file *file)
{
    const char *named = getenv("PADDOCK_HISTORY");
    const char *home = environment_value("HOME");
    if (named) {
        file->path = *named ? must_strdup(named) : NULL;
    } else {
        file->path = home ? must_format("%s/.paddock_history", home) : NULL;
    }
    file->lines = load(file->path);
}

void history_file_close(struct history_file *file)
{
    history_end(file->lines);
    free(file->path);
}

/* A line that does not start with a command may be a mistyped addauth, or a password pasted in the wrong
 * place. It is also how a leading space keeps a line out. */
static bool could_hold_secret(const char *line)
{
    static const char *const signs[] = {"addauth", "auth:", "digest", "passw", "secret"};
    char *name = must_format("%.*s", (int)strcspn(line, " \t"), line);
    bool suspect = verbs_find(name) == NULL;
    free(name);
    for (size_t i = 0; i < ARRAY_COUNT(signs); i++) {
        suspect |= strcasestr(line, signs[i]) != NULL;
    }
    return suspect;
}

void history_file_add(struct history_file *file, const char *line)
{
    HistEvent event;
    (void)history(file->lines, &event, H_ENTER, line);
    if (!file->path || could_hold_secret(line)) {
        return;
    }
    /* Read anew, since other shells add to it too. libedit makes it readable by its owner alone. */
    History *saved = load(file->path);
    (void)history(saved, &event, H_ENTER, line);
    if (history(saved, &event, H_SAVE, file->path) < 0) {
        output_complain("cannot keep the history in %s: %s", file->path, strerror(errno));
        free(file->path);
        file->path = NULL;
    }
    history_end(saved);
}
