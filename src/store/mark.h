/* The file that says how far the log is known to be synced. A log's own bytes cannot tell a write that a
 * crash tore from records that were synced and are gone, so this is kept apart, in the data folder. */
#pragma once

#include "store/store.h"
#include "store/two_copy_file.h"

/* Gives a zeroed mark if there is none, or if it is damaged: it is only evidence about the log. */
int mark_load(struct two_copy_file *file, bool read_only, struct log_mark *mark, struct error *err);
int mark_save(struct two_copy_file *file, struct log_mark mark, struct error *err);
