/*
 * Asks systemd to move this process into a delegated scope of its own. systemd removes the scope,
 * and all below it, when its last process has ended.
 */
#pragma once

#include <stdint.h>

#include "jail/cgroup_unit.h"

/*
 * `from` is where this process is now, and may be left. `tasks_max` may be UINT64_MAX.
 * Returns 0 once the process has been moved, -ENOENT if there is no systemd to ask, -ETIMEDOUT if
 * it took too long, or another negative errno.
 */
int cgroup_scope_enter(const struct cgroup_unit *from, const char *id, uint64_t tasks_max);

/* Asks whether the unit that this process is in has Delegate=yes. No answer counts as no. */
bool cgroup_scope_unit_is_delegated(const struct cgroup_unit *unit);

/* Is this the path of a scope that holdfast asked for? */
bool cgroup_scope_is_ours(const char *path);
