/* A change as `history` and `paddock inspect --writes` show it. */
#pragma once

#include "cmdline/text_list.h"
#include "wire/past.h"

#include <jansson.h>

#define PAST_ROW_TITLES "TIME\tZXID\tSESSION\tADDRESS\tUSER\tCHANGE\tPATH\tVALUE"

/* One text for each title, with at most `value_bytes_max` of the data. They still need escaping. */
struct text_list past_row_cells(const struct past_row *row, size_t value_bytes_max);
json_t *past_row_json(const struct past_row *row);
