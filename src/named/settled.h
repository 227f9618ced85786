/*
 * The changes that have been applied or discarded. They stay in the sandbox's files, so without
 * this they would be offered again, and the sandbox's next edit would conflict with its own last.
 */
#pragma once

#include "named/named.h"
#include "review/review.h"

/* Notes those of the review that are done, or all if they were discarded. The caller has the gate.
 */
int settled_add(const struct named *named, struct review *review, bool were_discarded,
                struct error *error);

/* Drops the changes that the sandbox has not touched since, and marks the others as agreed. */
int settled_filter(const struct named *named, struct changes *changes, struct error *error);
