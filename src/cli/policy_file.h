/* What the policy code cannot ask the system for itself: a file's bytes, and where paths start. */
#pragma once

#include "policy/paths.h"

/* The current folder and the caller's home, as far as they can be found. */
void origin_of_caller(struct origin *origin);

/* Loads a file or a pipe into a policy fresh from policy_init. */
int policy_file_load(struct policy *policy, const char *path, struct error *error);
