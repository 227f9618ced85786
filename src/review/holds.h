/* Which changes could act on the host later, or touch what the command could not see. */
#pragma once

#include "review/review.h"

/* Fills in `hold`, `hold_length`, `in_git` and `git_length` of every assessment. */
int holds_mark(struct review *review, struct error *error);
