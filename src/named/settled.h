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

bool settled_has_any(const struct named *named);

/* Makes a copy's inventory list what the host has had from it, as if that had been there at first.
 */
int settled_amend(const struct named *named, const char *root, struct inventory *inventory);

/* Removes from an overlay that is not mounted what was applied and has not been touched since. */
int settled_prune(const struct named *named, const struct layer *layer, struct error *error);
