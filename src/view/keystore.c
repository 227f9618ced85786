#include "view/keystore.h"

#include <endian.h>
#include <sha1.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/base64.h"
#include "host/certificates.h"

/* The magic number and the version. The count of entries follows. */
#define SIGNATURE "\xfe\xed\xfe\xed\0\0\0\2"
/* What the checksum starts with: Java's stock password in UTF-16, and the format's own salt. */
#define CHECKSUM_SEED "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite"

enum {
    COUNT_AT = sizeof SIGNATURE - 1,
    ENTRIES_AT = COUNT_AT + 4,
    TRUSTED_CERTIFICATE = 2,
};

bool keystore_is_jks(const struct buffer *file)
{
    return file->length >= ENTRIES_AT + SHA1_DIGEST_LENGTH &&
           memcmp(file->data, SIGNATURE, COUNT_AT) == 0;
}

static void put_number(struct buffer *out, uint64_t value, size_t size)
{
    uint64_t big_endian = htobe64(value);
    buffer_append(out, (char *)&big_endian + sizeof big_endian - size, size);
}

static void put_text(struct buffer *out, const char *text)
{
    put_number(out, strlen(text), 2);
    buffer_append_text(out, text);
}

static uint32_t put_certificates(struct buffer *out, const char *pem)
{
    uint32_t count = 0;
    size_t length;
    for (const char *body; (body = certificates_next(&pem, &length));) {
        auto_buffer struct buffer der = {0};
        if (!base64_decode(&der, body, length))
            continue;
        char alias[32];
        snprintf(alias, sizeof alias, "holdfast-%u", count++);
        put_number(out, TRUSTED_CERTIFICATE, 4);
        put_text(out, alias);
        put_number(out, 0, 8); /* when it was added */
        put_text(out, "X.509");
        put_number(out, der.length, 4);
        buffer_append(out, der.data, der.length);
    }
    return count;
}

void keystore_make(struct buffer *out, const struct buffer *base, const char *pem)
{
    size_t start = out->length;
    if (base)
        buffer_append(out, base->data, base->length - SHA1_DIGEST_LENGTH);
    else
        buffer_append(out, SIGNATURE "\0\0\0\0", ENTRIES_AT);
    uint32_t added = put_certificates(out, pem);
    if (out->failed)
        return;
    uint32_t count;
    memcpy(&count, out->data + start + COUNT_AT, sizeof count);
    count = htobe32(be32toh(count) + added);
    memcpy(out->data + start + COUNT_AT, &count, sizeof count);

    SHA1_CTX context;
    uint8_t checksum[SHA1_DIGEST_LENGTH];
    SHA1Init(&context);
    SHA1Update(&context, (const uint8_t *)CHECKSUM_SEED, sizeof CHECKSUM_SEED - 1);
    SHA1Update(&context, (const uint8_t *)out->data + start, out->length - start);
    SHA1Final(checksum, &context);
    buffer_append(out, checksum, sizeof checksum);
}
