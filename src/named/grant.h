/* Changes a named sandbox's policy from outside. */
#pragma once

#include "named/named.h"

/*
 * The caller has the gate. `given` has the bits of the fields that were laid over the old policy
 * to make `wider`. On success the two policies have changed places.
 */
int grant_apply(struct named *named, struct policy *wider, uint64_t given, struct strings *notices,
                struct error *error);
