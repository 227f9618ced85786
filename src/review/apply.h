/*
 * Makes the selected changes on the host. Each entry is replaced in one step, nothing is removed
 * recursively, and the set shrinks only at the end, so running it again finishes what a kill or a
 * full disk cut short.
 */
#pragma once

#include "review/review.h"

/*
 * The review has been opened for change, selected and examined. With `force`, conflicts are
 * overridden; without, they stay. Afterwards the standings say what became of each change, and the
 * store keeps only those that are not done.
 */
int review_apply(struct review *review, bool force, struct error *error);
