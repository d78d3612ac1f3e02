/* Java and OpenSSL both print RFC 2253, but an ACL must match to the byte, and they differ: Java knows only
 * the RFC's own keywords, escapes more characters, and keeps the order within a name's multi-valued part. */
#include "net/subject.h"

#include "base/buf.h"

#include <openssl/x509.h>

enum { OID_TEXT_BYTES = 256 };

static const char *keyword_of(const ASN1_OBJECT *type)
{
    static const struct {
        int nid;
        const char *keyword;
    } keywords[] = {
        {NID_commonName, "CN"},          {NID_countryName, "C"},      {NID_localityName, "L"},
        {NID_stateOrProvinceName, "ST"}, {NID_organizationName, "O"}, {NID_organizationalUnitName, "OU"},
        {NID_streetAddress, "STREET"},   {NID_domainComponent, "DC"}, {NID_userId, "UID"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(keywords); i++) {
        if (keywords[i].nid == OBJ_obj2nid(type)) {
            return keywords[i].keyword;
        }
    }
    return NULL;
}

static bool is_blank(unsigned char byte)
{
    return byte == ' ' || byte == '\r';
}

static void put_escaped(struct buf *out, struct slice text)
{
    size_t first = 0;
    size_t end = text.len;
    while (first < end && is_blank(text.data[first])) {
        first++;
    }
    while (first < end && is_blank(text.data[end - 1])) {
        end--;
    }
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] == '\0') {
            buf_put_slice(out, SLICE_LITERAL("\\00"));
            continue;
        }
        if (i < first || i >= end || strchr(",=+<>#;\"\\", text.data[i])) {
            buf_put_u8(out, '\\');
        }
        buf_put_u8(out, text.data[i]);
    }
}

static void put_encoded(struct buf *out, const ASN1_STRING *value)
{
    unsigned char *der = NULL;
    int length = i2d_ASN1_PRINTABLE(value, &der);
    out->failed |= length < 0;
    buf_put_u8(out, '#');
    for (int i = 0; i < length; i++) {
        buf_printf(out, "%02x", der[i]);
    }
    OPENSSL_free(der);
}

static void put_attribute(struct buf *out, const X509_NAME_ENTRY *entry)
{
    const ASN1_OBJECT *type = X509_NAME_ENTRY_get_object(entry);
    const ASN1_STRING *value = X509_NAME_ENTRY_get_data(entry);
    const char *keyword = keyword_of(type);
    char oid[OID_TEXT_BYTES] = "";
    (void)OBJ_obj2txt(oid, sizeof oid, type, 1);
    buf_printf(out, "%s=", keyword ? keyword : oid);

    unsigned char *text = NULL;
    int length = keyword ? ASN1_STRING_to_UTF8(&text, value) : -1;
    if (length >= 0) {
        put_escaped(out, slice_of(text, (size_t)length));
    } else {
        put_encoded(out, value);
    }
    OPENSSL_free(text);
}

static int part_of(const X509_NAME *name, int index)
{
    return X509_NAME_ENTRY_set(X509_NAME_get_entry(name, index));
}

char *subject_as_java_prints(const X509_NAME *name)
{
    struct buf out = {.fallible = true};
    for (int last = X509_NAME_entry_count(name) - 1; last >= 0;) {
        int first = last;
        while (first > 0 && part_of(name, first - 1) == part_of(name, last)) {
            first--;
        }
        for (int i = first; i <= last; i++) {
            if (out.len > 0) {
                buf_put_u8(&out, i == first ? ',' : '+');
            }
            put_attribute(&out, X509_NAME_get_entry(name, i));
        }
        last = first - 1;
    }
    buf_put_u8(&out, '\0');
    if (out.failed) {
        buf_free(&out);
    }
    return (char *)out.data;
}
