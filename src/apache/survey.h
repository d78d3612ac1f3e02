#pragma once

#include "apache/listing.h"

/* See struct apache_survey. */
int survey_fingerprint(const struct listing *listing, int64_t *fingerprint, struct error *err);
