/* Reads the content of a policy file. */
#pragma once

#include "policy/paths.h"

/*
 * Lays a JSON or YAML document over a policy fresh from policy_init. Messages start with
 * "NAME:LINE". After a failure the policy is fit only for policy_free.
 */
int policy_load(struct policy *policy, const char *name, const char *bytes, size_t length,
                const struct origin *origin, struct error *error);
