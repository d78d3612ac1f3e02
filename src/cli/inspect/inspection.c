#include "cli/inspect/inspection.h"

#include "cli/offline.h"
#include "cmdline/output.h"
#include "cmdline/text_list.h"
#include "state/inspect.h"

#include <inttypes.h>

void inspection_add_damage(struct inspection *inspection, const char *text)
{
    inspection->damaged = true;
    output_printf(stdout, "  DAMAGED: %s\n", text);
}

static bool note_line(void *lines, const struct state_node *node)
{
    static const char *const kinds[] = {[STATE_PERSISTENT] = "persistent",
                                        [STATE_EPHEMERAL] = "ephemeral",
                                        [STATE_CONTAINER] = "container",
                                        [STATE_TTL] = "ttl"};
    struct buf line = {0};
    output_put_column(&line, node->path);
    buf_printf(&line, "\t%s\t%zu\t0x%" PRIx64 "\t0x%" PRIx64 "\t%" PRId32, kinds[node->stored.kind],
               node->data.len, (uint64_t)node->stored.czxid, (uint64_t)node->stored.mzxid,
               node->stored.version);
    text_list_add(lines, must_format("%.*s", SLICE_ARGS(buf_slice(&line))));
    buf_free(&line);
    return true;
}

/* Sorted, so that two listings can be compared. */
static void list_nodes(const struct state *state)
{
    struct text_list lines = {0};
    (void)state_each_node(state, SLICE_LITERAL("/"), note_line, &lines);
    text_list_sort(&lines);
    for (size_t i = 0; i < lines.count; i++) {
        output_printf(stdout, "%s\n", lines.all[i]);
    }
    text_list_free(&lines);
}

void inspection_add_state(struct inspection *inspection, const struct state *state, bool with_nodes)
{
    struct state_totals totals = state_totals(state);
    struct error err;
    output_printf(stdout,
                  "  at zxid 0x%" PRIx64 ": %zu nodes, %zu of them ephemeral, %zu sessions, %" PRIu64
                  " bytes of paths and data, digest %016" PRIx64 "\n",
                  (uint64_t)state_zxid(state), totals.nodes, totals.ephemerals, totals.sessions,
                  totals.path_and_data_bytes, state_digest(state));
    if (state_check(state, &err)) {
        inspection_add_damage(inspection, err.text);
    }
    if (with_nodes && inspection->lists_nodes) {
        list_nodes(state);
    }
}

void inspection_add_seed(struct inspection *inspection, const char *path, bool with_nodes)
{
    struct seed_header header;
    struct error err;
    struct state *state = offline_read_backup(path, &header, &err);
    if (state == NULL) {
        inspection_add_damage(inspection, err.text);
        return;
    }
    if (header.former_ensemble != 0) {
        output_printf(stdout, "  from ensemble %016" PRIx64 "\n", header.former_ensemble);
    }
    inspection_add_state(inspection, state, with_nodes);
    state_free(state);
}
