/*
 * Paths as text; nothing here asks the file system. A "clean" path is absolute and has no empty,
 * "." or ".." part and no final slash. Results go to buffers of PATH_MAX bytes, and the functions
 * that fill one return 0 or -ENAMETOOLONG.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/scope.h"

int path_format(char *out, const char *format, ...) PRINTF_LIKE(2, 3);

/* FOLDER/NAME; either may be empty. `out` must be neither of them. */
int path_join(char *out, const char *folder, const char *name);

/* Makes `path` clean. A relative one starts at `base`, which is absolute. */
int path_clean(char *out, const char *base, const char *path);

/* The part of `path` below `folder` ("" when they are equal), or NULL. Both are clean. */
const char *path_below(const char *path, const char *folder);

/* Is `path` at or below `folder`? */
bool path_within(const char *path, const char *folder);

/* Drops the last part in place: "/a" becomes "/", and "a" becomes "". */
void path_drop_last(char *path);

const char *path_last(const char *path);
