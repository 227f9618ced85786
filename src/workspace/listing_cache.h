/*
 * Finds names in one folder at a cost that does not grow with it. What was found in a very large
 * folder is remembered for as long as the folder's change time stays the same.
 */
#pragma once

#include "base/list.h"
#include "workspace/state.h"

/* Adds the names in `folder` that start with ".env". Returns 0 or a negative errno. */
int list_env_files(const struct state *state, int folder, struct strings *names);
