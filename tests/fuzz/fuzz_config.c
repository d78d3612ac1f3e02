/* The input is zoo.cfg, the dynamic file, myid and the flags, parted by "%%". Any other file that is
 * asked for, such as an argument file, is the dynamic file. */
#include "base/log.h"
#include "config/record.h"

#include <stdlib.h>

enum { ZOO_CFG, DYNAMIC, MYID, FLAGS, PARTS };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int read_part(void *arg, const char *path, struct buf *text, struct error *err)
{
    (void)err;
    const struct slice *parts = arg;
    buf_put_slice(text, parts[strcmp(path, "zoo.cfg") == 0 ? ZOO_CFG
                              : strstr(path, "/myid")      ? MYID
                                                           : DYNAMIC]);
    return 0;
}

static void discard(void *arg, enum log_level level, const char *line)
{
    (void)arg, (void)level, (void)line;
}

/* What a server prints as its members must read back as the same members. */
static void check_members_read_back(const struct members *members)
{
    struct members again = {0};
    struct buf first = {0};
    struct buf second = {0};
    struct error err;
    members_format(members, &first);
    ASSERT(members_parse(buf_slice(&first), &again, &err) == 0);
    members_format(&again, &second);
    ASSERT(slice_equal(buf_slice(&first), buf_slice(&second)));
    buf_free(&first);
    buf_free(&second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice parts[PARTS];
    struct slice rest = slice_of(data, size);
    for (size_t i = 0; i < PARTS; i++) {
        const uint8_t *end = rest.len > 0 ? memmem(rest.data, rest.len, "%%", 2) : NULL;
        parts[i] = slice_of(rest.data, end ? (size_t)(end - rest.data) : rest.len);
        rest = slice_from(rest, end ? parts[i].len + 2 : rest.len);
    }
    char *variables[] = {must_format("JDK_JAVA_OPTIONS=%.*s", SLICE_ARGS(parts[FLAGS])),
                         must_format("JVMFLAGS=%.*s", SLICE_ARGS(parts[FLAGS])), NULL};
    struct config_inputs inputs = {
        .path = "zoo.cfg", .variables = variables, .read = read_part, .arg = parts};
    struct error err = {0};
    log_redirect(discard, NULL);

    struct config *config = config_build(&inputs, &err);
    if (config) {
        struct buf text = {0};
        config_format(config, &text);
        buf_free(&text);
        ASSERT(config->session_timeout_ms_min <= config->session_timeout_ms_max);
        ASSERT(config->standalone == (members_find(&config->members, config->myid) == NULL));
        check_members_read_back(&config->members);
    } else {
        ASSERT(err.code != 0 && err.text[0] != '\0');
    }
    config_free(config);
    free(variables[0]);
    free(variables[1]);

    struct members members = {0};
    if (members_parse(parts[DYNAMIC], &members, &err) == 0) {
        check_members_read_back(&members);
    }
    return 0;
}
