#include "base/buf.h"
#include "net/jks.h"

#include <openssl/bio.h>
#include <openssl/err.h>
#include <openssl/sha.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input is a store without its sum, which no mutation would get right. The seeds' password is "secret".
 */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char prefix[] = "\0s\0e\0c\0r\0e\0tMighty Aphrodite";
    struct buf bytes = {0};
    buf_put_slice(&bytes, SLICE_LITERAL(prefix));
    buf_put(&bytes, data, size);
    uint8_t sum[SHA_DIGEST_LENGTH];
    ASSERT(SHA1(bytes.data, bytes.len, sum) != NULL);
    buf_put(&bytes, sum, sizeof sum);
    struct slice store = slice_from(buf_slice(&bytes), sizeof prefix - 1);
    for (int trusted = 0; trusted < 2; trusted++) {
        struct error err = {0};
        BIO *pem = BIO_new(BIO_s_mem());
        int code = jks_to_pem(store, "secret", trusted, pem, &err);
        ASSERT(code == 0 ? BIO_ctrl_pending(pem) > 0 : err.text[0] != '\0');
        BIO_free(pem);
    }
    ERR_clear_error();
    buf_free(&bytes);
    return 0;
}
