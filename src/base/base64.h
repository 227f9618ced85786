/* Base64, as RFC 4648 has it. */
#pragma once

#include "base/buffer.h"

void base64_encode(struct buffer *out, const void *bytes, size_t length);

/* Passes over white space and needs no padding. Returns false at anything else that is foreign. */
bool base64_decode(struct buffer *out, const char *text, size_t length);
