/* Files that programs on the host later run or obey, so that changing one is a way out. */
#pragma once

/* Names in a project's folders. The tables end with NULL. */
extern const char *const runs_later_names[];

/* Names in a git folder. */
extern const char *const runs_later_git_names[];
