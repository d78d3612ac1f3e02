#include "settings.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WITH_ENSEMBLE = COMMAND_SERVE | COMMAND_CHECK | COMMAND_RESUME,
    EVERY_COMMAND = WITH_ENSEMBLE | COMMAND_STOCK | COMMAND_RUSH | COMMAND_RESET_TOKENS,
    HOUR_MS = 3600 * 1000,
    QUEUE_MAX = 100000,
    BUYERS_MAX = 10000,
    RUSH_REQUESTS_MAX = 10000000,
    NAME_CHARACTERS_MAX = 255,
    STORE_TIMEOUT_MS_MIN = 1000,
    DEFAULT_WAIT_MS = 5000,
    DEFAULT_WAIT_HOLDS = 10, /* A buyer may be behind one hold of each instance. */
    FIRST_OPTION_CODE = 256, /* above getopt's own */
};

/* The settings, and the options that are read further once the last of each is known. */
struct parse {
    struct settings settings;
    const char *store, *lock;
};

enum value_kind { FLAG, TEXT, NUMBER };

struct option_rule {
    unsigned commands;
    enum value_kind kind;
    const char *name, *value_name;
    size_t offset;
    const char *fallback, *help;
    const char *variable; /* in the environment, which counts before the fallback */
    int64_t min, max;
    void (*blank)(char *value); /* overwrites the secret in it */
};

static void blank_all(char *value)
{
    memset(value, '*', strlen(value));
}

/* All of the login, since Redis takes a lone word for the password. */
static void blank_login(char *url)
{
    char *end = strrchr(url, '@');
    char *slashes = strstr(url, "//");
    char *start = slashes && end && slashes < end ? slashes + strlen("//") : url;
    if (end) {
        memset(start, '*', (size_t)(end - start));
    }
}

#define AT(field) offsetof(struct parse, settings.field)

static const struct option_rule rules[] = {
    {EVERY_COMMAND, TEXT, "store", "URL", offsetof(struct parse, store), "sqlite:sale.db",
     "sqlite:FILE, mysql://... or redis://...", .variable = "PADDOCK_SALE_STORE", .blank = blank_login},
    {COMMAND_SERVE, TEXT, "listen", "HOST:PORT", AT(listen), "127.0.0.1:8090",
     .help = "where to take requests"},
    {WITH_ENSEMBLE, TEXT, "server", "HOSTS", AT(server), "localhost:2181", "host:port,...[/chroot]",
     .variable = "PADDOCK_SERVER"},
    {COMMAND_SERVE, TEXT, "lock", "KIND", offsetof(struct parse, lock), "fair",
     .help = "fair, simple, or none to show overselling"},
    {COMMAND_SERVE, NUMBER, "batch", "N", AT(batch), NULL,
     "the most buyers served in one hold; default all who wait", .min = 1, .max = QUEUE_MAX},
    {COMMAND_SERVE, NUMBER, "queue", "N", AT(queue), "10000", "the most buyers who may wait", .min = 1,
     .max = QUEUE_MAX},
    {COMMAND_SERVE, NUMBER, "work-ms", "N", AT(work_ms), "0", "slow work in each hold of the lock",
     .max = HOUR_MS},
    {COMMAND_SERVE, NUMBER, "wait-ms", "N", AT(wait_ms), NULL,
     "how long a buyer may wait; default 5000 + 10 times --work-ms", .min = 1, .max = HOUR_MS},
    {COMMAND_SERVE | COMMAND_RUSH | COMMAND_CHECK, NUMBER, "product", "ID", AT(product), "1",
     "the default product", .max = INT64_MAX},
    {COMMAND_SERVE, NUMBER, "session-timeout", "MS", AT(session_timeout_ms), "6000",
     "how long a dead instance keeps a lock", .min = 1, .max = HOUR_MS},
    {WITH_ENSEMBLE, NUMBER, "connect-timeout", "MS", AT(connect_timeout_ms), "10000",
     "how long to wait for a server at the start", .min = 1, .max = HOUR_MS},
    {WITH_ENSEMBLE, TEXT, "auth", "USER:PASSWORD", AT(auth), NULL, "digest credentials",
     .variable = "PADDOCK_AUTH", .blank = blank_all},
    {WITH_ENSEMBLE, TEXT, "auth-file", "FILE", AT(auth_file),
     .help = "the same, from the first line of FILE"},
    {WITH_ENSEMBLE, TEXT, "jaas", "FILE", AT(jaas),
     .help = "log in with SASL, by password or Kerberos, as its Client section says",
     .variable = "PADDOCK_JAAS"},
    {WITH_ENSEMBLE, TEXT, "server-principal", "NAME", AT(server_principal),
     .help = "the servers' Kerberos principal; default zookeeper/_HOST"},
    {WITH_ENSEMBLE, FLAG, "tls", "", AT(tls),
     .help = "use TLS to the servers and trust the system's authorities"},
    {WITH_ENSEMBLE, TEXT, "tls-ca", "FILE", AT(tls_ca),
     .help = "use TLS and trust these, PEM, PKCS12 or JKS (PADDOCK_TLS_CA_PASSWORD)"},
    {WITH_ENSEMBLE, TEXT, "tls-cert", "FILE", AT(tls_cert),
     .help = "the client's certificate, PEM, PKCS12 or JKS (PADDOCK_TLS_PASSWORD)"},
    {WITH_ENSEMBLE, TEXT, "tls-key", "FILE", AT(tls_key),
     .help = "its PEM key, if that is not in the same file"},
    {COMMAND_RUSH, NUMBER, "buyers", "N", AT(buyers), "1000", "how many buy at once", .min = 1,
     .max = BUYERS_MAX},
    {COMMAND_RUSH, NUMBER, "requests", "N", AT(requests), "10", "how often each one asks", .min = 1,
     .max = RUSH_REQUESTS_MAX},
    {COMMAND_RUSH, NUMBER, "timeout-ms", "N", AT(timeout_ms), "30000", "when a buyer gives up on a request",
     .min = 1, .max = HOUR_MS},
    {COMMAND_RUSH, FLAG, "json", "", AT(json), .help = "print the result as JSON"},
    {EVERY_COMMAND, FLAG, "help", "", AT(help), .help = "print this"},
};

void settings_print_options(enum command command)
{
    for (const struct option_rule *rule = rules; rule < rules + ARRAY_COUNT(rules); rule++) {
        if (rule->commands & command) {
            (void)printf("  --%s %-*s %s", rule->name, 21 - (int)strlen(rule->name), rule->value_name,
                         rule->help);
            if (rule->variable) {
                (void)printf("; or %s", rule->variable);
            }
            if (rule->fallback) {
                (void)printf("; default %s", rule->fallback);
            }
            (void)putchar('\n');
        }
    }
}

static bool read_number(const char *dashes, const char *name, const char *text, int64_t min, int64_t max,
                        int64_t *number, struct problem *problem)
{
    return parse_number(text, min, max, number) ||
           problem_set(problem, "%s%s must be a whole number from %" PRId64 " to %" PRId64, dashes, name, min,
                       max);
}

static bool apply(struct parse *parse, const struct option_rule *rule, const char *value,
                  struct problem *problem)
{
    void *field = (char *)parse + rule->offset;
    if (rule->kind == NUMBER) {
        return read_number("--", rule->name, value, rule->min, rule->max, field, problem);
    }
    if (rule->kind == TEXT) {
        *(const char **)field = value;
    } else {
        *(bool *)field = true;
    }
    return true;
}

static bool apply_defaults(struct parse *parse, struct problem *problem)
{
    for (const struct option_rule *rule = rules; rule < rules + ARRAY_COUNT(rules); rule++) {
        const char *value = rule->variable ? getenv(rule->variable) : NULL;
        value = value && *value ? value : rule->fallback;
        if (value && !apply(parse, rule, value, problem)) {
            return false;
        }
    }
    return true;
}

/* Blanks `argument`, and gives a copy of what it was. */
static const char *take_secret(struct settings *settings, char *argument, void (*blank)(char *value))
{
    char *copy = settings->secrets[settings->secret_count++] = must(strdup(argument));
    blank(argument);
    return copy;
}

/* getopt takes those. But "--wait 5" would be 5 ms, and any new option could make one ambiguous. */
static bool is_abbreviated(const char *given, const char *name)
{
    return strcspn(given + strspn(given, "-"), "=") < strlen(name) && strcmp(given, "-h") != 0;
}

static bool read_options(struct parse *parse, enum command command, int argc, char **argv,
                         struct problem *problem)
{
    struct option options[ARRAY_COUNT(rules) + 1] = {0};
    for (size_t i = 0, count = 0; i < ARRAY_COUNT(rules); i++) {
        if (rules[i].commands & command) {
            options[count++] =
                (struct option){rules[i].name, rules[i].kind == FLAG ? no_argument : required_argument, NULL,
                                FIRST_OPTION_CODE + (int)i};
        }
    }
    for (int code; (code = getopt_long_only(argc, argv, ":", options, NULL)) != -1;) {
        const char *given = argv[optind - 1 - (optarg == argv[optind - 1])];
        if (code < FIRST_OPTION_CODE || is_abbreviated(given, rules[code - FIRST_OPTION_CODE].name)) {
            /* What follows an "=" may be a secret. */
            return problem_set(problem, "%.*s %s", (int)strcspn(given, "="), given,
                               code == ':' ? "needs a value" : "is not an option of this command");
        }
        const struct option_rule *rule = &rules[code - FIRST_OPTION_CODE];
        const char *value = rule->blank ? take_secret(&parse->settings, optarg, rule->blank) : optarg;
        if (!apply(parse, rule, value, problem)) {
            return false;
        }
    }
    return true;
}

static size_t count_characters(const char *utf8)
{
    size_t count = 0;
    for (; *utf8; utf8++) {
        count += (*utf8 & 0xC0) != 0x80;
    }
    return count;
}

static bool read_stock_operands(struct settings *settings, int count, char **operands,
                                struct problem *problem)
{
    if (count < 2 || count > 3) {
        return problem_set(problem, "give ID, COUNT and perhaps NAME, in quotes if it has spaces");
    }
    settings->name = count == 3 ? operands[2] : NULL;
    if (settings->name &&
        (!is_plain_text(settings->name) || count_characters(settings->name) > NAME_CHARACTERS_MAX)) {
        return problem_set(problem, "NAME must be one line of UTF-8, %d characters at most",
                           NAME_CHARACTERS_MAX);
    }
    return read_number("", "ID", operands[0], 0, INT64_MAX, &settings->product, problem) &&
           read_number("", "COUNT", operands[1], 0, INT32_MAX, &settings->count, problem);
}

static bool read_rush_operands(struct settings *settings, int count, char **operands, struct problem *problem)
{
    if (count < 1 || count > URLS_MAX) {
        return problem_set(problem, "give from 1 to %d instances, such as http://127.0.0.1:8090", URLS_MAX);
    }
    for (int i = 0; i < count; i++) {
        settings->urls[settings->url_count++] = take_secret(settings, operands[i], blank_login);
    }
    return settings->buyers * settings->requests <= RUSH_REQUESTS_MAX ||
           problem_set(problem, "--buyers times --requests must be %d at most", RUSH_REQUESTS_MAX);
}

static bool read_operands(struct settings *settings, enum command command, int count, char **operands,
                          struct problem *problem)
{
    if (command == COMMAND_RESUME && count != 2) {
        return problem_set(problem, "give ID and COUNT, the stock that is really left");
    }
    if (command == COMMAND_STOCK || command == COMMAND_RESUME) {
        return read_stock_operands(settings, count, operands, problem);
    }
    if (command == COMMAND_RUSH) {
        return read_rush_operands(settings, count, operands, problem);
    }
    return count == 0 || problem_set(problem, "this command takes only options");
}

static bool read_lock(const char *text, enum lock_kind *lock, struct problem *problem)
{
    static const char *const names[] = {[LOCK_FAIR] = "fair", [LOCK_SIMPLE] = "simple", [LOCK_NONE] = "none"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        if (strcmp(text, names[i]) == 0) {
            *lock = (enum lock_kind)i;
            return true;
        }
    }
    return problem_set(problem, "--lock must be fair, simple or none");
}

static void settle_waits(struct settings *settings)
{
    int64_t wait_ms = settings->wait_ms ? settings->wait_ms : DEFAULT_WAIT_MS;
    settings->store.timeout_ms = wait_ms > STORE_TIMEOUT_MS_MIN ? wait_ms : STORE_TIMEOUT_MS_MIN;
    if (!settings->wait_ms) {
        settings->wait_ms = wait_ms + DEFAULT_WAIT_HOLDS * settings->work_ms;
    }
}

static bool read_all(struct parse *parse, enum command command, int argc, char **argv,
                     struct problem *problem)
{
    struct settings *settings = &parse->settings;
    if (!apply_defaults(parse, problem) || !read_options(parse, command, argc, argv, problem)) {
        return false;
    }
    if (settings->help) {
        return true;
    }
    if (!read_operands(settings, command, argc - optind, argv + optind, problem)) {
        return false;
    }
    settings->store.default_product = settings->product;
    settle_waits(settings);
    return read_lock(parse->lock, &settings->lock, problem) &&
           store_address_parse(&settings->store, parse->store, problem);
}

bool settings_parse(struct settings *settings, enum command command, int argc, char **argv,
                    struct problem *problem)
{
    struct parse parse = {
        .settings = {.batch = QUEUE_MAX, .secrets = must(calloc((size_t)argc, sizeof(char *)))}};
    bool valid = read_all(&parse, command, argc, argv, problem);
    *settings = parse.settings;
    return valid;
}

void settings_free(struct settings *settings)
{
    store_address_free(&settings->store);
    for (size_t i = 0; i < settings->secret_count; i++) {
        free(settings->secrets[i]);
    }
    free(settings->secrets);
}
