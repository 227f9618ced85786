/*
 * A growing run of bytes, always followed by a NUL. Zero is an empty buffer. A failed allocation
 * is remembered, so a caller can append many times and check `failed` once.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/scope.h"

struct buffer {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
};

#define auto_buffer __attribute__((cleanup(buffer_free)))

void buffer_append(struct buffer *buffer, const void *bytes, size_t length);
void buffer_append_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_truncate(struct buffer *buffer, size_t length);
void buffer_drop_front(struct buffer *buffer, size_t length);

/* Room for `size` more bytes, or NULL. buffer_extend then takes in those that were written. */
char *buffer_room(struct buffer *buffer, size_t size);
void buffer_extend(struct buffer *buffer, size_t length);

/* The content as a string that the buffer still owns; never NULL. */
const char *buffer_text(const struct buffer *buffer);

void buffer_free(struct buffer *buffer);
