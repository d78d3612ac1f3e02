/* The log level that ZooKeeper would have had, for a server whose logLevel is not set. It has a level for the
 * root logger and a threshold for each appender, and the stricter counts. None of this stops a start. */
#include "config/record.h"

#include "base/log.h"
#include "config/scripts.h"

#include <libgen.h>
#include <stdlib.h>
#include <strings.h>

enum { UNSET = -1 };

/* From the most lines to the fewest. */
static const struct {
    const char *theirs, *ours;
} levels[] = {{"ALL", "debug"}, {"TRACE", "debug"}, {"DEBUG", "debug"}, {"INFO", "info"},
              {"WARN", "warn"}, {"ERROR", "error"}, {"FATAL", "off"},   {"OFF", "off"}};

/* Each is an index into `levels`. Whichever source sets one first counts. */
struct choice {
    int root, threshold;
    const char *threshold_key; /* as a flag has it, with its prefix */
};

/* `text` may be NULL, or go on with appenders, as "INFO,CONSOLE" does. */
static void choose(int *level, const char *text, const char *where)
{
    if (*level != UNSET || text == NULL) {
        return;
    }
    text += strspn(text, " \t\"'");
    size_t length = strcspn(text, " \t\r\n,\"'");
    for (int i = 0; i < (int)ARRAY_COUNT(levels); i++) {
        if (strlen(levels[i].theirs) == length && strncasecmp(levels[i].theirs, text, length) == 0) {
            *level = i;
            return;
        }
    }
    if (length > 0 && text[0] != '$') { /* That refers to a property, which has had its turn. */
        log_warn("%s: \"%.*s\" is no log level, and is ignored", where, (int)MIN(length, 40), text);
    }
}

static void choose_property(int *level, const struct properties *properties, const char *key)
{
    const struct property *property = properties_find(properties, key);
    if (property) {
        choose(level, property->value, property->where);
    }
}

/* The value of an attribute in the first tag that holds `mark`, from its opening quote on; or NULL. */
static const char *attribute_near(const char *xml, const char *mark, const char *attribute)
{
    for (const char *tag = strchr(xml, '<'); tag; tag = strchr(tag + 1, '<')) {
        size_t length = strcspn(tag + 1, "<>") + 1;
        const char *name = memmem(tag, length, attribute, strlen(attribute));
        if (name && memmem(tag, length, mark, strlen(mark))) {
            name += strlen(attribute);
            return name + strspn(name, " \t\r\n=");
        }
    }
    return NULL;
}

static void blank_comments(char *xml)
{
    for (char *start; (start = strstr(xml, "<!--"));) {
        char *end = strstr(start, "-->");
        xml = end ? end : start + strlen(start);
        memset(start, ' ', (size_t)(xml - start));
    }
}

static void read_logback(struct choice *choice, const char *path, struct buf *text)
{
    buf_put_u8(text, '\0');
    char *xml = (char *)text->data;
    blank_comments(xml);
    choose(&choice->root, attribute_near(xml, "<root", "level"), path);
    choose(&choice->threshold, attribute_near(xml, choice->threshold_key, "value"), path);
}

static void read_log4j(struct choice *choice, const char *path, struct buf *text)
{
    struct properties properties = {0};
    struct error unreadable;
    if (properties_parse(&properties, path, buf_slice(text), &unreadable) == 0) {
        choose_property(&choice->root, &properties, "log4j.rootLogger");
        choose_property(&choice->root, &properties, "zookeeper.root.logger");
        choose_property(&choice->threshold, &properties, choice->threshold_key);
    }
    properties_free(&properties);
}

/* False if there is no such file beside zoo.cfg. */
static bool read_beside(const struct config_inputs *inputs, const char *name, struct choice *choice,
                        void (*read)(struct choice *, const char *path, struct buf *text))
{
    char *copy = must_strdup(inputs->path);
    char *path = must_format("%s/%s", dirname(copy), name);
    struct buf text = {0};
    struct error absent;
    bool found = inputs->read(inputs->arg, path, &text, &absent) == 0;
    if (found) {
        read(choice, path, &text);
    }
    buf_free(&text);
    free(path);
    free(copy);
    return found;
}

void log_level_inherit(struct config *config, const struct config_inputs *inputs)
{
    static const char *const variables[] = {"ZOO_LOG4J_PROP", "ZOO_LOG_LEVEL"};
    if (config_is_set(config, &config->log.level)) {
        return;
    }
    struct choice choice = {UNSET, UNSET,
                            config->log.file ? "zookeeper.log.threshold" : "zookeeper.console.threshold"};
    const struct properties *written = &config->record->written;
    choose_property(&choice.root, written, "root.logger");
    choose_property(&choice.threshold, written, choice.threshold_key + strlen(CONFIG_FLAG_PREFIX));
    for (size_t i = 0; i < ARRAY_COUNT(variables); i++) {
        choose(&choice.root, variables_find(inputs->variables, variables[i]), variables[i]);
    }
    if (inputs->path && !read_beside(inputs, "logback.xml", &choice, read_logback)) {
        (void)read_beside(inputs, "log4j.properties", &choice, read_log4j);
    }
    int level = MAX(choice.root, choice.threshold);
    if (level != UNSET) {
        config->log.level = levels[level].ours;
    }
}
