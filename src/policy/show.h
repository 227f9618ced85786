/* A policy as a file that loads back to the same policy, from any folder. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "policy/field.h"

enum policy_format {
    FORMAT_YAML,
    FORMAT_JSON,
};

/* Refuses the rare value that a flag can give and a file cannot, rather than change it. */
int policy_show(struct buffer *out, const struct policy *policy, enum policy_format format,
                struct error *error);

/* The same as a tree, of all its keys or of those that a file or a flag gave. NULL on failure. */
json_t *policy_describe(const struct policy *policy, bool only_given, struct error *error);

/* A new reference to `value` as a file gives it, or NULL without memory. */
json_t *show_quantity(const struct quantity *quantity, uint64_t value);
