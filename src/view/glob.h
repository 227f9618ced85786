/* Finds the host paths that a `hide` pattern names. */
#pragma once

#include "view/view.h"

/*
 * Adds each match that exists, with the links in its folders resolved. `**` stands for any number
 * of folders, and looks only where the view shows something. Returns 0 or a negative errno.
 */
int glob_expand(const struct view *view, const char *pattern, struct strings *matches);
