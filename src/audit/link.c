#include "audit/link.h"

#include <ctype.h>
#include <inttypes.h>
#include <sha2.h>
#include <string.h>

#define SEQ_LEAD ",\"seq\":"
#define PREV_LEAD ",\"prev\":\""
#define HASH_LEAD ",\"hash\":\""

enum {
    SEQ_DIGITS_MAX = 18
};

struct digest digest_of(const void *bytes, size_t length)
{
    struct digest digest;
    SHA256Data(bytes, length, digest.hex);
    return digest;
}

struct link link_origin(void)
{
    struct link origin = {0};
    memset(origin.hash.hex, '0', DIGEST_LENGTH);
    return origin;
}

void link_append_line(struct buffer *out, const char *object, struct link *last)
{
    size_t start = out->length;
    *last = (struct link){.seq = last->seq + 1, .prev = last->hash};
    buffer_append(out, object, strlen(object) - 1);
    buffer_printf(out, SEQ_LEAD "%" PRIu64 PREV_LEAD "%s\"", last->seq, last->prev.hex);
    last->hash = digest_of(buffer_text(out) + start, out->length - start);
    buffer_printf(out, HASH_LEAD "%s\"}\n", last->hash.hex);
}

/* These read backwards, and shorten *length by what they took. */

static bool take_text(const char *line, size_t *length, const char *text)
{
    size_t size = strlen(text);
    if (*length < size || memcmp(line + *length - size, text, size) != 0)
        return false;
    *length -= size;
    return true;
}

static bool take_digest(const char *line, size_t *length, const char *lead, struct digest *digest)
{
    if (!take_text(line, length, "\"") || *length < DIGEST_LENGTH)
        return false;
    *length -= DIGEST_LENGTH;
    memcpy(digest->hex, line + *length, DIGEST_LENGTH);
    digest->hex[DIGEST_LENGTH] = '\0';
    return strspn(digest->hex, "0123456789abcdef") == DIGEST_LENGTH &&
           take_text(line, length, lead);
}

bool link_parse(const char *line, size_t length, struct link *link)
{
    if (!take_text(line, &length, "}") || !take_digest(line, &length, HASH_LEAD, &link->hash) ||
        !take_digest(line, &length, PREV_LEAD, &link->prev))
        return false;
    link->seq = 0;
    uint64_t weight = 1;
    for (int digits = 0;
         digits < SEQ_DIGITS_MAX && length && isdigit((unsigned char)line[length - 1]);
         digits++, weight *= 10)
        link->seq += weight * (uint64_t)(line[--length] - '0');
    return link->seq > 0 && take_text(line, &length, SEQ_LEAD);
}

bool link_matches(const char *line, size_t length, const struct link *link)
{
    size_t unhashed = strlen(HASH_LEAD) + DIGEST_LENGTH + strlen("\"}");
    return strcmp(digest_of(line, length - unhashed).hex, link->hash.hex) == 0;
}
