/* Files that programs on the host later run or obey, and files that hold secrets. */
#pragma once

#include <stdbool.h>

/* Names in a project's folders. The tables end with NULL. */
extern const char *const runs_later_names[];

/* Names in a git folder. */
extern const char *const runs_later_git_names[];

/* Is this one of the .env files that hold secrets by convention? */
bool is_env_file_name(const char *name);
