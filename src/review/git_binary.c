#include "review/git_binary.h"

#include <sha1.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "base/clock.h"

enum {
    BYTES_PER_LINE = 52,
    LETTERS = 26
};

/* git takes binary data only with the full names of both versions, and checks them. */
static void append_object_name(struct buffer *out, const struct version *version)
{
    char name[SHA1_DIGEST_STRING_LENGTH] = "0000000000000000000000000000000000000000";
    if (version->git_mode) {
        char header[32];
        int length = snprintf(header, sizeof header, "blob %zu", version->size);
        SHA1_CTX hash;
        SHA1Init(&hash);
        SHA1Update(&hash, (const uint8_t *)header, (size_t)length + 1);
        SHA1Update(&hash, (const uint8_t *)version->bytes, version->size);
        SHA1End(&hash, name);
    }
    buffer_append_text(out, name);
}

/* A letter for the length, then five digits in base 85 for every four bytes. */
static void append_line(struct buffer *out, const unsigned char *bytes, size_t count)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "!#$%&()*+-;<=>?@^_`{|}~";
    char line[2 + BYTES_PER_LINE / 4 * 5];
    size_t length = 0;
    line[length++] = (char)(count <= LETTERS ? 'A' + count - 1 : 'a' + count - 1 - LETTERS);
    for (size_t at = 0; at < count; at += 4, length += 5) {
        uint32_t group = 0;
        for (size_t i = at; i < at + 4; i++)
            group = group << 8 | (i < count ? bytes[i] : 0U);
        for (size_t digit = 5; digit-- > 0; group /= 85)
            line[length + digit] = digits[group % 85];
    }
    line[length++] = '\n';
    buffer_append(out, line, length);
}

void git_binary_append(struct buffer *out, const struct version *old, const struct version *new)
{
    buffer_append_text(out, "index ");
    append_object_name(out, old);
    buffer_append_text(out, "..");
    append_object_name(out, new);
    if (old->git_mode == new->git_mode)
        buffer_printf(out, " %o", new->git_mode);
    buffer_printf(out, "\nGIT binary patch\nliteral %zu\n", new->size);

    uLongf size = compressBound(new->size);
    auto_free unsigned char *packed = malloc(size);
    if (!packed ||
        compress2(packed, &size, (const Bytef *)new->bytes, new->size, Z_BEST_SPEED) != Z_OK) {
        out->failed = true;
        return;
    }
    for (size_t at = 0; at < size; at += BYTES_PER_LINE)
        append_line(out, packed + at, smaller(size - at, BYTES_PER_LINE));
    buffer_append_text(out, "\n");
}
