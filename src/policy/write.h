/* Writes a tree of jansson values as text that is safe to print on a terminal. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* Failures are left in `out->failed`. */
void write_json(struct buffer *out, const json_t *value);

/* `mapping` holds numbers, strings, lists of those, and more such mappings. */
void write_yaml(struct buffer *out, json_t *mapping);
