/* Runs a program for what it prints. */
#pragma once

#include "base/buffer.h"

enum {
    OUTPUT_PATIENCE_MS = 60000
};

/*
 * `arguments[0]` is its path. Its stderr is dropped. Returns 0 once it has ended, however, or
 * -ETIMEDOUT once it has been killed for taking too long.
 */
int output_of(char *const *arguments, struct buffer *out);
