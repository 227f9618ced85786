/* From the bytes that an editor saved to the text that the parsers read. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/*
 * Fills `out` with valid UTF-8 that has no byte order mark and no NUL, from UTF-8 or from UTF-16
 * with a mark. On failure `out` holds the text before the fault, which tells its line.
 */
int encoding_to_utf8(struct buffer *out, const char *bytes, size_t length, struct error *error);
