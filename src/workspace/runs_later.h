/* Files that programs on the host later run or obey, and files that hold secrets. */
#pragma once

#include "base/list.h"
#include "host/caller.h"

/* Names in a project's folders. The tables end with NULL. */
extern const char *const runs_later_names[];

/* Names in a git folder. */
extern const char *const runs_later_git_names[];

/*
 * Adds the absolute paths that run later for the project in `folder`: the names above at its top,
 * what git is set to obey, and the links directly in those. They need not exist. Returns 0 or
 * -ENOMEM.
 */
int runs_later_find(const struct caller *caller, const char *folder, struct strings *paths);

/* Is this one of the .env files that hold secrets by convention? */
bool is_env_file_name(const char *name);
