/*
 * What ties a line of the record to the one before. Each line ends
 *
 *     ,"seq":N,"prev":"HASH","hash":"HASH"}
 *
 * where `hash` is the SHA-256 of all the line's bytes before `,"hash"`.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

enum {
    DIGEST_LENGTH = 64,
    LINK_BYTES_MAX = 192
};

struct digest {
    char hex[DIGEST_LENGTH + 1];
};

struct digest digest_of(const void *bytes, size_t length);

struct link {
    uint64_t seq;
    struct digest prev;
    struct digest hash;
};

/* What stands before the first line. */
struct link link_origin(void);

/* Appends a line made of `object`, a JSON object with at least one member, and moves `last` on. */
void link_append_line(struct buffer *out, const char *object, struct link *last);

/* Reads the link from a line, or from its last LINK_BYTES_MAX bytes, without the newline. */
bool link_parse(const char *line, size_t length, struct link *link);

/* Is this whole line what its link's hash was made from? */
bool link_matches(const char *line, size_t length, const struct link *link);
