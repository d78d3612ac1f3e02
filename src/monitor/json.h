/* Building JSON with Jansson. Each `json_t *` that these return is a new reference, and they take over any
 * that they are given as a value. */
#pragma once

#include "base/slice.h"

#include <jansson.h>

/* json_pack for a format that is known to fit its arguments. Text from outside goes in as to_json_text. */
json_t *to_json(const char *format, ...);
/* If the bytes are not UTF-8, those above 127 are spelled \xNN. */
json_t *to_json_text(struct slice bytes);
json_t *to_json_count(uint64_t count);
/* As "0x1f", since JavaScript keeps only 53 bits of a number. */
json_t *to_json_hex(int64_t id);
/* As decimal text, for the same reason. */
json_t *to_json_server_id(uint64_t id);
/* "host:port", with an IPv6 address in brackets. */
json_t *to_json_address(const char *host, uint16_t port);
/* Null for null. */
json_t *to_json_base64(struct slice bytes);

/* An object whose one field, `error`, is this text. */
json_t *to_json_error(const char *why);

/* As to_json_text, but a NUL, which many parsers refuse in a key, is spelled \x00. */
json_t *to_json_key(struct slice bytes);
/* Null unless the field is a string. Lent as long as the object. */
struct slice from_json_text(const json_t *object, const char *name);
/* What to_json_hex wrote; 0 unless the field is a string. */
int64_t from_json_hex(const json_t *object, const char *name);
