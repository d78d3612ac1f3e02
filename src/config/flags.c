/* The -D flags that would reach ZooKeeper's JVM, from every variable that the JVM or a start script reads,
 * and from the files that those name. Each is split into words by the rules of whoever reads it there. */
#include "config/record.h"

#include "config/java_properties.h"
#include "config/scripts.h"
#include "config/spelling.h"

#include <libgen.h>
#include <stdlib.h>

#define OPTIONS_FILE "-XX:VMOptionsFile="

enum syntax {
    SHELL, /* a variable without quotes in a script: blanks part words, and nothing else has a meaning */
    JVM,   /* ' and " hold blanks */
    ARGUMENT_FILE, /* so do they, with escapes inside them, and # starts a comment */
};

/* In rising precedence. */
/* clang-format off */
static const struct source {
    const char *variable;
    enum syntax syntax;
    bool takes_argument_files; /* which the java command expands, and the JVM does not */
    const char *read_by;       /* NULL for every way to start ZooKeeper */
    const char *only_with;     /* a variable that must be set too */
} sources[] = {
    {"JAVA_TOOL_OPTIONS",          JVM,   false, NULL, NULL},
    {"IBM_JAVA_OPTIONS",           JVM,   false, NULL, NULL},
    {"OPENJ9_JAVA_OPTIONS",        JVM,   false, NULL, NULL},
    {"JDK_JAVA_OPTIONS",           JVM,   true,  NULL, NULL},
    {"KAFKA_HEAP_OPTS",            SHELL, true,  "Kafka's script", NULL},
    {"KAFKA_JVM_PERFORMANCE_OPTS", SHELL, true,  "Kafka's script", NULL},
    {"KAFKA_GC_LOG_OPTS",          SHELL, true,  "Kafka's script", NULL},
    {"KAFKA_JMX_OPTS",             SHELL, true,  "Kafka's script", NULL},
    {"KAFKA_LOG4J_OPTS",           SHELL, true,  "Kafka's script", NULL},
    {"JAVA_DEBUG_OPTS",            SHELL, true,  "Kafka's script", "KAFKA_DEBUG"},
    {"KAFKA_OPTS",                 SHELL, true,  "Kafka's script", NULL},
    {"EXTRA_ARGS",                 SHELL, true,  "Kafka's script", NULL},
    {"JAVA_OPTS",                  SHELL, true,  "Debian's service", NULL},
    {"ZOOMAIN",                    SHELL, true,  "Debian's service", NULL},
    {"SERVER_JVMFLAGS",            SHELL, true,  "zkServer.sh", NULL},
    {"JVMFLAGS",                   SHELL, true,  "zkServer.sh", NULL},
    {"_JAVA_OPTIONS",              JVM,   false, NULL, NULL},
};

static const struct source client_sources[] = {
    {"JAVA_TOOL_OPTIONS", JVM,   false, NULL, NULL},
    {"JDK_JAVA_OPTIONS",  JVM,   true,  NULL, NULL},
    {"CLIENT_JVMFLAGS",   SHELL, true,  NULL, NULL},
    {"JVMFLAGS",          SHELL, true,  NULL, NULL},
    {"_JAVA_OPTIONS",     JVM,   false, NULL, NULL},
};
/* clang-format on */

/* A variable or a file, while it is read. */
struct text {
    const char *rest;
    const char *where;
    enum syntax syntax;
    bool takes_argument_files, takes_options_files;
};

struct reading {
    const struct config_inputs *inputs;
    struct properties *flags; /* NULL for a client, whose flags are not the server's to doubt */
    struct buf *java_properties;
    const char *read_by;
    bool overwritten;
    size_t file_count;
    struct error *err;
};

enum { FILES_MAX = 64 };

static const char *blanks_of(enum syntax syntax)
{
    return syntax == SHELL ? " \t\n" : " \t\n\r\f";
}

static void take_escape(struct text *text, struct buf *word)
{
    static const char letters[] = "tnrf";
    char next = *text->rest;
    if (next == '\n' || next == '\r') {
        text->rest += strspn(text->rest, blanks_of(text->syntax));
    } else if (next != '\0') {
        const char *letter = strchr(letters, next);
        buf_put_u8(word, (uint8_t)(letter ? "\t\n\r\f"[letter - letters] : next));
        text->rest++;
    }
}

/* In an argument file, the end of the line closes a quote too. */
static int take_quoted(struct text *text, char quote, struct buf *word, struct error *err)
{
    bool in_file = text->syntax == ARGUMENT_FILE;
    while (*text->rest != quote) {
        if (*text->rest == '\0' || (in_file && strchr("\r\n", *text->rest))) {
            return in_file ? 0 : error_invalid(err, "%s: a quote is not closed", text->where);
        }
        char next = *text->rest++;
        if (in_file && next == '\\') {
            take_escape(text, word);
        } else {
            buf_put_u8(word, (uint8_t)next);
        }
    }
    text->rest++;
    return 0;
}

/* A comment gives an empty word. */
static int take_word(struct text *text, struct buf *word, struct error *err)
{
    word->len = 0;
    while (*text->rest && !strchr(blanks_of(text->syntax), *text->rest)) {
        char next = *text->rest++;
        if (text->syntax == ARGUMENT_FILE && next == '#') {
            if (slice_starts_with(buf_slice(word), SLICE_LITERAL("-D"))) {
                return error_invalid(
                    err, "%s: Java drops a flag that has a \"#\" in it; put the flag in quotes", text->where);
            }
            word->len = 0;
            text->rest += strcspn(text->rest, "\r\n");
        } else if (text->syntax == SHELL || (next != '"' && next != '\'')) {
            buf_put_u8(word, (uint8_t)next);
        } else if (take_quoted(text, next, word, err)) {
            return err->code;
        }
    }
    buf_put_u8(word, '\0');
    return 0;
}

/* NULL if it does not start so. */
static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* The name that a flag has in zoo.cfg, or NULL if it is meant for the JVM or for a library. */
static const char *key_of_flag(const char *name)
{
    static const char unprefixed[] = "jute.maxbuffer,readonlymode.enabled,java.security.krb5.conf,"
                                     "com.sun.net.ssl.checkRevocation," JAVA_JAAS_KEY;
    if (config_list_has(unprefixed, slice_of_text(name)) || after(name, "znode.container.")) {
        return name;
    }
    return after(name, CONFIG_FLAG_PREFIX);
}

/* Java takes the JAAS file as a URL too, and a second "=" to mean that no other file counts. */
static const char *jaas_path_of(const char *value)
{
    value += value[0] == '=';
    const char *path = after(value, "file://") ? after(value, "file://") : after(value, "file:");
    return path ? path : value;
}

/* `name` is what follows the -D, and is changed. */
static int add_flag(const struct reading *reading, const char *where, char *name)
{
    const char *value = "";
    char *equals = strchr(name, '=');
    if (equals) {
        *equals = '\0';
        value = equals + 1;
    }
    value = strcmp(name, JAVA_JAAS_KEY) == 0 ? jaas_path_of(value) : value;
    if (!reading->overwritten) {
        buf_printf(reading->java_properties, "%s=%s%c", name, value, '\0');
    }
    if (reading->flags == NULL) {
        return 0;
    }
    const char *key = key_of_flag(name);
    if (key == NULL) {
        return doubt_foreign_flag(where, name, value, reading->err);
    }
    if (properties_add_flag(reading->flags, where, key, value, reading->err)) {
        return reading->err->code;
    }
    struct property *flag = PROPERTY_OF(reading->flags->all.last);
    flag->read_by = reading->read_by;
    flag->overwritten = reading->overwritten;
    return 0;
}

static int read_words(struct reading *reading, struct text text);

/* An argument file may name an options file, and no deeper than that. */
static int read_file(struct reading *reading, const char *named_in, const char *name, enum syntax syntax)
{
    const struct config_inputs *inputs = reading->inputs;
    char *path = config_resolve_path(inputs, name);
    struct buf contents = {0};
    int rc = 0;
    if (++reading->file_count > FILES_MAX) {
        rc = error_invalid(reading->err, "%s: the flags name more than %d files", named_in, FILES_MAX);
    } else if (inputs->read(inputs->arg, path, &contents, reading->err)) {
        rc = error_wrap(reading->err, "%s", named_in);
    } else if (slice_holds(buf_slice(&contents), '\0')) {
        rc = error_invalid(reading->err, "%s: it holds NUL bytes, as UTF-16 does; save it as UTF-8", path);
    } else {
        buf_put_u8(&contents, '\0');
        rc = read_words(reading, (struct text){.rest = (char *)contents.data,
                                               .where = path,
                                               .syntax = syntax,
                                               .takes_options_files = syntax == ARGUMENT_FILE});
    }
    buf_free(&contents);
    free(path);
    return rc;
}

static int use_word(struct reading *reading, const struct text *text, char *word)
{
    if (after(word, "-D")) {
        return add_flag(reading, text->where, word + 2);
    }
    if (word[0] == '@' && text->takes_argument_files) {
        return read_file(reading, text->where, word + 1, ARGUMENT_FILE);
    }
    if (after(word, OPTIONS_FILE) && text->takes_options_files) {
        return read_file(reading, text->where, after(word, OPTIONS_FILE), JVM);
    }
    if (word[0] == '@' || after(word, OPTIONS_FILE)) {
        return error_invalid(reading->err, "%s: Java does not take %.200s here", text->where, word);
    }
    return reading->flags ? doubt_stray_text(text->where, slice_of_text(word), reading->err) : 0;
}

static int read_words(struct reading *reading, struct text text)
{
    struct buf word = {0};
    int rc = 0;
    while (rc == 0 && *(text.rest += strspn(text.rest, blanks_of(text.syntax)))) {
        rc = take_word(&text, &word, reading->err);
        rc = rc ? rc : use_word(reading, &text, (char *)word.data);
    }
    buf_free(&word);
    return rc;
}

/* As by JVMFLAGS=-Xmx1g, where JVMFLAGS="$JVMFLAGS -Xmx1g" would have kept it. */
static bool is_overwritten(const struct config_inputs *inputs, const char *variable)
{
    const char *before = variables_find(inputs->variables_before_scripts, variable);
    const char *now = variables_find(inputs->variables, variable);
    return before && !(now && strstr(now, before));
}

static int read_variables(struct reading *reading, const struct source *all, size_t count,
                          char *const *variables)
{
    for (const struct source *source = all; source < all + count; source++) {
        const char *value = variables_find(variables, source->variable);
        if (value == NULL || (source->only_with && !variables_find(variables, source->only_with)) ||
            (reading->overwritten && !is_overwritten(reading->inputs, source->variable))) {
            continue;
        }
        reading->read_by = source->read_by;
        struct text text = {value, source->variable, source->syntax, source->takes_argument_files, true};
        if (read_words(reading, text)) {
            return reading->err->code;
        }
    }
    return 0;
}

int flags_read(const struct config_inputs *inputs, struct properties *flags, struct buf *java_properties,
               struct error *err)
{
    struct reading reading = {.inputs = inputs,
                              .flags = flags,
                              .java_properties = java_properties,
                              .overwritten = true,
                              .err = err};
    if (read_variables(&reading, sources, ARRAY_COUNT(sources), inputs->variables_before_scripts)) {
        return err->code;
    }
    reading.overwritten = false;
    return read_variables(&reading, sources, ARRAY_COUNT(sources), inputs->variables);
}

int java_properties_of_client(char *const *variables, struct buf *properties, struct error *err)
{
    struct config_inputs inputs = {.variables = variables, .read = config_read_file};
    struct reading reading = {.inputs = &inputs, .java_properties = properties, .err = err};
    return read_variables(&reading, client_sources, ARRAY_COUNT(client_sources), variables);
}

/* The variable that `name` looks like a slip for, or NULL. */
static const char *variable_meant_by(const char *name)
{
    const char *meant = NULL;
    for (size_t i = 0; i < ARRAY_COUNT(sources); i++) {
        if (strcmp(sources[i].variable, name) == 0) {
            return NULL;
        }
        meant = spelling_distance(sources[i].variable, name, false) <= 2 ? sources[i].variable : meant;
    }
    return meant;
}

static int check_variable(const char *entry, const struct properties *written, struct error *err)
{
    const char *key = doubt_lost_flag(entry, written);
    char *name = must_format("%.*s", (int)strcspn(entry, "="), entry);
    const char *meant = key ? variable_meant_by(name) : NULL;
    int rc = meant ? error_invalid(err, "%s: %s is set here, but nothing reads this variable; %s is read",
                                   name, key, meant)
                   : 0;
    free(name);
    return rc;
}

/* People write flags into these. They cannot be run, since they start Java or need it. */
static int check_start_script(const struct config_inputs *inputs, const char *name,
                              const struct properties *written, struct error *err)
{
    char *copy = must_strdup(inputs->path);
    char *path = must_format("%s/../bin/%s", dirname(copy), name);
    struct buf text = {0};
    struct error absent;
    (void)inputs->read(inputs->arg, path, &text, &absent);
    buf_put_u8(&text, '\0');
    char *rest = (char *)text.data;
    int rc = 0;
    for (unsigned number = 1; rc == 0 && rest; number++) {
        char *line = strsep(&rest, "\n");
        line[strcspn(line, "#")] = '\0';
        const char *key = doubt_lost_flag(line, written);
        if (key) {
            rc = error_invalid(
                err,
                "%s:%u: %s is set here, in a script that Paddock does not run. Set it in zoo.cfg "
                "too, or take it out",
                path, number, key);
        }
    }
    buf_free(&text);
    free(path);
    free(copy);
    return rc;
}

int flags_check_none_lost(const struct config_inputs *inputs, const struct properties *written,
                          struct error *err)
{
    static const char *const start_scripts[] = {"zkEnv.sh", "zkServer.sh", "zookeeper-server-start.sh",
                                                "kafka-run-class.sh"};
    int rc = 0;
    for (char *const *entry = inputs->variables; rc == 0 && entry && *entry; entry++) {
        rc = check_variable(*entry, written, err);
    }
    for (size_t i = 0; rc == 0 && inputs->path && i < ARRAY_COUNT(start_scripts); i++) {
        rc = check_start_script(inputs, start_scripts[i], written, err);
    }
    return rc;
}
