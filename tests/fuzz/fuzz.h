/* What the fuzz targets share. */
#pragma once

#include <assert.h>
#include <jansson.h>
#include <stdint.h>
#include <string.h>

#include "base/buffer.h"

#ifdef NDEBUG
#error "the fuzz targets state their demands with assert"
#endif

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input up to its first NUL, in a block of just that size so that ASan sees any overrun. */
static inline char *input_text(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    assert(text);
    return text;
}

/* jansson is the judge, since it is what refuses a result with bad text. */
static inline bool is_utf8(const char *bytes, size_t length)
{
    json_t *string = json_stringn(bytes, length);
    bool accepted = string != NULL;
    json_decref(string);
    return accepted;
}

static inline bool holds_exactly(const struct buffer *buffer, const char *bytes, size_t length)
{
    return buffer->length == length && memcmp(buffer_text(buffer), bytes, length) == 0;
}
