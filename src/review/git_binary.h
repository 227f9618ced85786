/* git's encoding of a change to a binary file. */
#pragma once

#include "review/versions.h"

/* Appends the `index` line and the whole new content. */
void git_binary_append(struct buffer *out, const struct version *old, const struct version *new);
