/* UTF-8 that comes from users, for those who must tell what is safe to show. */
#pragma once

#include "base/slice.h"

/* Decodes the character at the front and returns its length, or 0 for a control character or bad UTF-8. */
static inline size_t utf8_printable_bytes(struct slice text, uint32_t *code)
{
    static const uint32_t least[] = {[2] = 0xa0 /* past the C1 controls */, [3] = 0x800, [4] = 0x10000};
    uint8_t lead = text.data[0];
    *code = lead;
    if (lead < 0x80) {
        return lead >= ' ' && lead != 0x7f;
    }
    size_t count = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
    if (count == 0 || count > text.len) {
        return 0;
    }
    *code &= 0x7fU >> count;
    for (size_t i = 1; i < count; i++) {
        if ((text.data[i] & 0xc0) != 0x80) {
            return 0;
        }
        *code = *code << 6 | (text.data[i] & 0x3fU);
    }
    return *code >= least[count] && *code <= 0x10ffff && (*code < 0xd800 || *code > 0xdfff) ? count : 0;
}
