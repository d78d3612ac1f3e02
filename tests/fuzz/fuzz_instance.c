#include "recipes/instance.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A published load is read back, and changes nothing else. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { LOAD = 42 };
    pdk_instance *before, *after = NULL;
    char *text = NULL;
    bool read = instance_read("a", slice_of(data, size), &before);
    ASSERT(read && (!before || before->load >= 0));
    if (instance_write_load("/web/a", slice_of(data, size), LOAD, &text) == PDK_OK) {
        read = instance_read("a", slice_of_text(text), &after);
        ASSERT(read && !before == !after);
        ASSERT(!after || (after->load == LOAD && after->port == before->port &&
                          slice_equal(slice_of_text(after->address), slice_of_text(before->address))));
    }
    free(before);
    free(after);
    free(text);
    return 0;
}
