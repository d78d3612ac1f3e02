#include "cmdline/moment.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define DIGITS "0123456789"
enum { MINUTE_S = 60, HOUR_S = 3600, DAY_S = 86400 };

static const char *past_blanks(const char *at)
{
    return at + strspn(at, " \t");
}

static bool take_number(const char **at, uint64_t most, int64_t *number)
{
    struct slice digits = slice_of(*at, strspn(*at, DIGITS));
    uint64_t value;
    bool is_number = slice_parse_decimal(digits, most, &value);
    *at += digits.len;
    *number = (int64_t)value;
    return is_number;
}

/* Takes any of the words, in any case, unless more letters follow. */
static bool take_word(const char **at, const char *words)
{
    const char *start = past_blanks(*at);
    for (size_t length; (length = strcspn(words, " ")) > 0; words = past_blanks(words + length)) {
        if (strncasecmp(start, words, length) == 0 && !isalpha((unsigned char)start[length])) {
            *at = past_blanks(start + length);
            return true;
        }
    }
    return false;
}

/* As in 10m, -1h30m and "2 days ago". */
static bool parse_age(const char *at, int64_t *age_ms)
{
    static const struct {
        const char *words;
        int64_t seconds;
    } units[] = {{"s sec secs second seconds", 1},
                 {"m min mins minute minutes", MINUTE_S},
                 {"h hr hrs hour hours", HOUR_S},
                 {"d day days", DAY_S}};
    *age_ms = 0;
    if (take_word(&at, "now")) {
        return *at == '\0';
    }
    at += *at == '-';
    size_t parts = 0;
    for (int64_t count; parts < ARRAY_COUNT(units) && isdigit((unsigned char)*at); parts++) {
        size_t unit = take_number(&at, INT32_MAX, &count) ? 0 : ARRAY_COUNT(units);
        while (unit < ARRAY_COUNT(units) && !take_word(&at, units[unit].words)) {
            unit++;
        }
        if (unit == ARRAY_COUNT(units)) {
            return false;
        }
        *age_ms += count * units[unit].seconds * 1000;
    }
    (void)take_word(&at, "ago");
    return parts > 0 && *at == '\0';
}

static int64_t take_fraction_ms(const char **at)
{
    int64_t ms = 0;
    if ((**at == '.' || **at == ',') && isdigit((unsigned char)(*at)[1])) {
        ++*at;
        for (int64_t worth = 100; isdigit((unsigned char)**at); ++*at, worth /= 10) {
            ms += (**at - '0') * worth;
        }
    }
    return ms;
}

struct clock_time {
    struct tm fields; /* tm_isdst is -1 unless the zone's name tells */
    int64_t ms;
    bool has_date, has_offset;
};

static bool take_fields(const char **at, const char *format, struct tm *fields)
{
    struct tm taken = *fields;
    const char *end = strptime(*at, format, &taken);
    if (end) {
        *fields = taken;
        *at = end;
    }
    return end != NULL;
}

/* Of names, only UTC's and the local zone's: the others are ambiguous. */
static void take_zone(const char **at, struct clock_time *time)
{
    time->has_offset = take_word(at, "Z UTC GMT");
    *at = past_blanks(*at);
    if (**at == '+' || **at == '-') {
        time->has_offset = take_fields(at, "%z", &time->fields);
    }
    tzset();
    for (int is_summer = 0; !time->has_offset && is_summer <= 1; is_summer++) {
        time->fields.tm_isdst = take_word(at, tzname[is_summer]) ? is_summer : time->fields.tm_isdst;
    }
}

static bool parse_clock_time(const char *at, struct clock_time *time)
{
    struct tm *fields = &time->fields;
    *time = (struct clock_time){.fields.tm_isdst = -1};
    bool is_javas = take_fields(&at, "%a %b %d", fields);
    time->has_date = is_javas || take_fields(&at, "%Y-%m-%d", fields);
    at += time->has_date && toupper((unsigned char)*at) == 'T';
    bool has_clock = take_fields(&at, " %H:%M", fields);
    if (has_clock && take_fields(&at, ":%S", fields)) {
        time->ms = take_fraction_ms(&at);
    }
    take_zone(&at, time);
    return (time->has_date || has_clock) && (!is_javas || take_fields(&at, " %Y", fields)) &&
           *past_blanks(at) == '\0';
}

static bool reads_the_same(const struct tm *a, const struct tm *b)
{
    return a->tm_mday == b->tm_mday && a->tm_hour == b->tm_hour && a->tm_min == b->tm_min;
}

/* Returns at how many moments a clock has shown that: none in a gap, and two where it was put back. */
static int find_seconds(struct clock_time given, time_t *seconds)
{
    struct tm *fields = &given.fields, today;
    time_t now = time(NULL) + fields->tm_gmtoff;
    if (!given.has_date && (given.has_offset ? gmtime_r : localtime_r)(&now, &today)) {
        fields->tm_year = today.tm_year;
        fields->tm_mon = today.tm_mon;
        fields->tm_mday = today.tm_mday;
    }
    struct tm tried = *fields;
    if (given.has_offset) {
        *seconds = timegm(&tried) - fields->tm_gmtoff;
        return reads_the_same(&tried, fields);
    }
    int count = 0;
    for (int is_summer = 0; is_summer <= 1; is_summer++) {
        tried = *fields;
        tried.tm_isdst = is_summer;
        time_t found = mktime(&tried);
        if (tried.tm_isdst == is_summer && reads_the_same(&tried, fields) && fields->tm_isdst != !is_summer) {
            *seconds = found;
            count++;
        }
    }
    return count;
}

int moment_parse(const char *text, struct moment *moment, struct error *err)
{
    const char *at = past_blanks(text);
    struct clock_time time;
    *moment = (struct moment){.kind = MOMENT_TIME};
    if (strncasecmp(at, "0x", 2) == 0 && isxdigit((unsigned char)at[2])) {
        char *end;
        errno = 0;
        *moment = (struct moment){MOMENT_ZXID, strtoll(at, &end, 16)};
        return errno == 0 && *past_blanks(end) == '\0' ? 0 : error_invalid(err, "\"%s\" is no zxid", text);
    }
    if (*at && at[strspn(at, DIGITS)] == '\0') {
        return error_invalid(
            err,
            "\"%s\" could be a zxid, an age or a time. Write a zxid in hex, as in 0x100000a1c; "
            "an age with its unit, as in 10m; and seconds since 1970 after an @",
            text);
    }
    if (*at == '@') {
        at++;
        bool is_number = take_number(&at, INT64_MAX / 1000 - 1, &moment->value);
        moment->value = moment->value * 1000 + take_fraction_ms(&at);
        return is_number && *at == '\0' ? 0 : error_invalid(err, "\"%s\" is not seconds since 1970", text);
    }
    if (parse_age(at, &moment->value)) {
        moment->kind = MOMENT_AGE;
        return 0;
    }
    if (!parse_clock_time(at, &time)) {
        return error_invalid(err,
                             "\"%s\" is no zxid, age or time, such as 0x100000a1c, 10m, 14:05 or "
                             "2026-01-05T14:05:30+01:00",
                             text);
    }
    time_t seconds = 0;
    int count = find_seconds(time, &seconds);
    moment->value = MAX(seconds, 0) * 1000 + time.ms;
    return count == 1 ? 0
           : count == 0
               ? error_invalid(err, "\"%s\" is a time that no clock here has shown", text)
               : error_invalid(err,
                               "\"%s\" came twice, since the clocks were put back. Add the zone, as in "
                               "+01:00",
                               text);
}

struct moment_text moment_format(int64_t since_1970_ms)
{
    struct moment_text shown = {"?"};
    struct tm fields;
    char clock[32], zone[8];
    if (since_1970_ms >= 0 && localtime_r(&(time_t){since_1970_ms / 1000}, &fields) &&
        strftime(clock, sizeof clock, "%FT%T", &fields) && strftime(zone, sizeof zone, "%z", &fields)) {
        int length = snprintf(shown.text, sizeof shown.text, "%s.%03dZ", clock, (int)(since_1970_ms % 1000));
        if (fields.tm_gmtoff != 0) {
            (void)snprintf(shown.text + length - 1, sizeof zone, "%.3s:%.2s", zone, zone + 3);
        }
    }
    return shown;
}
