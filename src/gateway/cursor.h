/* Checked reads of a binary message. A read past the end gives nothing, and is remembered. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cursor {
    const uint8_t *at;
    size_t left;
    bool overran;
};

/* Splits off the next `length` bytes. */
static inline struct cursor cursor_take(struct cursor *cursor, size_t length)
{
    if (length > cursor->left || cursor->overran) {
        *cursor = (struct cursor){.at = cursor->at, .overran = true};
        return *cursor;
    }
    struct cursor part = {.at = cursor->at, .left = length};
    cursor->at += length;
    cursor->left -= length;
    return part;
}

/* Big-endian, of at most 8 bytes. */
static inline uint64_t cursor_number(struct cursor *cursor, size_t size)
{
    struct cursor digits = cursor_take(cursor, size);
    uint64_t number = 0;
    for (size_t i = 0; i < digits.left; i++)
        number = number << 8 | digits.at[i];
    return number;
}

/* Splits off a part that starts with its own length, in `size` bytes. */
static inline struct cursor cursor_counted(struct cursor *cursor, size_t size)
{
    return cursor_take(cursor, cursor_number(cursor, size));
}
