/* Work on a sandbox's files that must not be stopped by the modes that it gave them. */
#pragma once

#include "base/error.h"

/*
 * Runs `job` in a child that has called unlock_own_files, which this process could not undo.
 * Returns what the job returns. Nothing else that it changes in memory comes back.
 */
int run_unlocked(int (*job)(void *context, struct error *error), void *context,
                 struct error *error);
