/* Writes a tree of jansson values as text that is safe to print on a terminal. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* Failures are left in `out->failed`. */
void write_json(struct buffer *out, const json_t *value);

/* `mapping` holds numbers, strings, lists of those, and more such mappings. */
void write_yaml(struct buffer *out, json_t *mapping);

/* In place of a number or a string, one with a comment beside it, or itself made a comment. */
json_t *yaml_remark(json_t *value, const char *comment, bool is_left_off);
