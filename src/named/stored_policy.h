/* A policy as a sandbox's record holds it: a policy file, and which of its keys the user gave. */
#pragma once

#include <jansson.h>

#include "policy/policy.h"

/* NULL after a failure. */
json_t *stored_policy_describe(const struct policy *policy, struct error *error);

/* Call policy_free either way, after these two. */
int stored_policy_load(struct policy *policy, const json_t *stored, struct error *error);
int stored_policy_copy(struct policy *copy, const struct policy *policy, struct error *error);
