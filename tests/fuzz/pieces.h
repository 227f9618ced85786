/* Splits bytes as a network might. The unit tests use this too, and the headers that include it. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/buffer.h"
#include "base/clock.h"

/* Any other way to split is the seed of a sequence of lengths. */
enum {
    IN_ONE_PIECE,
    BYTE_BY_BYTE,
};

struct pieces {
    const char *rest;
    size_t left;
    uint64_t way;
};

/* Appends the next piece. Returns false if there is none. */
static inline bool pieces_next(struct pieces *pieces, struct buffer *out)
{
    size_t length = pieces->way == IN_ONE_PIECE ? pieces->left : 1;
    if (pieces->way > BYTE_BY_BYTE) {
        pieces->way = (pieces->way * 6364136223846793005U + 1442695040888963407U) | 2;
        length += (pieces->way >> 40) % (pieces->way >> 62 ? 8 : pieces->left / 2 + 1);
    }
    length = smaller(length, pieces->left);
    buffer_append(out, pieces->rest, length);
    pieces->rest += length;
    pieces->left -= length;
    return length > 0;
}

static inline bool same_content(const struct buffer *left, const struct buffer *right)
{
    return left->length == right->length &&
           memcmp(buffer_text(left), buffer_text(right), left->length) == 0;
}
