/* The input is taken for bytes to encode, for base64, for a PEM file and for a Java trust store. */
#include "fuzz.h"

#include <openssl/evp.h>

#include "base/base64.h"
#include "gateway/cursor.h"
#include "host/certificates.h"
#include "view/keystore.h"

enum {
    CHECKSUM_BYTES = 20
};

static void check_base64(const uint8_t *data, size_t size)
{
    auto_buffer struct buffer text = {0};
    auto_buffer struct buffer bytes = {0};
    auto_free uint8_t *expected = malloc(size * 2 + 5);
    base64_encode(&text, data, size);
    size_t length = (size_t)EVP_EncodeBlock(expected, data, (int)size);
    assert(holds_exactly(&text, (char *)expected, length));
    assert(base64_decode(&bytes, buffer_text(&text), text.length));
    assert(holds_exactly(&bytes, (const char *)data, size));

    buffer_truncate(&bytes, 0);
    base64_decode(&bytes, (const char *)data, size);
    assert(bytes.length <= size * 3 / 4 && !bytes.data[bytes.length]);
}

/* The store has an entry for each certificate that can be decoded, in order, and nothing else. */
static void check_store(const struct buffer *store, const char *pem)
{
    assert(keystore_is_jks(store));
    struct cursor cursor = {.at = (uint8_t *)store->data + 8, .left = store->length - 8};
    uint64_t count = cursor_number(&cursor, 4);
    size_t length;
    for (const char *body; (body = certificates_next(&pem, &length));) {
        auto_buffer struct buffer der = {0};
        assert(!memchr(body, '-', length));
        if (!base64_decode(&der, body, length))
            continue;
        assert(cursor_number(&cursor, 4) == 2 && cursor_counted(&cursor, 2).left > 0);
        cursor_take(&cursor, 8);
        assert(cursor_counted(&cursor, 2).left == strlen("X.509"));
        struct cursor entry = cursor_counted(&cursor, 4);
        assert(holds_exactly(&der, (const char *)entry.at, entry.left));
        count--;
    }
    assert(count == 0 && cursor.left == CHECKSUM_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *pem = input_text(data, size);
    auto_buffer struct buffer store = {0};
    auto_buffer struct buffer base = {0};
    check_base64(data, size);
    keystore_make(&store, NULL, pem);
    check_store(&store, pem);

    buffer_append(&base, data, size);
    if (keystore_is_jks(&base)) {
        buffer_truncate(&store, 0);
        keystore_make(&store, &base, "");
        assert(store.length == size && memcmp(store.data, data, size - CHECKSUM_BYTES) == 0);
    }
    return 0;
}
