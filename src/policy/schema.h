/* The JSON Schema (2020-12) of a policy file, for editors and other validators. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

int policy_schema(struct buffer *out, struct error *error);
