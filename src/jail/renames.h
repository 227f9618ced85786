/*
 * An unprivileged overlay answers EXDEV to renaming a folder that exists in the project. This
 * rebuilds such a folder in the upper layer first, after which the kernel renames it.
 */
#pragma once

#include <stdbool.h>

#include "jail/notification.h"

/* Does the call move a folder on an overlay? Quick, and makes no call that the filter watches. */
bool rename_moves_folder(const struct notification *call);

/* Does the rename, and returns its result. It can take long, so it is a worker's job. */
int rename_carry_out(const struct notification *call);
