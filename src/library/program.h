/* Finds the holdfast program, which runs outside any sandbox with all the caller's rights. */
#pragma once

#include "base/error.h"

/* Fills in PATH_MAX bytes with an absolute path. `named` may be NULL. */
int program_find(char *path, const char *named, struct error *error);
