#include "login/jaas.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct jaas jaas;
    struct error err;
    struct jaas_source source = {.section = "Server", .properties = SLICE_LITERAL("a=b\0")};
    if (jaas_parse(slice_of(data, size), &source, &jaas, &err) != 0) {
        ASSERT(jaas.user_count == 0 && err.text[0] != '\0');
    }
    for (size_t i = 0; i < jaas.user_count; i++) {
        const struct jaas_user *user = jaas_find(&jaas, slice_of_text(jaas.users[i].name));
        ASSERT(jaas.has_section && user && *user->name && *user->password);
    }
    jaas_free(&jaas);
    return 0;
}
