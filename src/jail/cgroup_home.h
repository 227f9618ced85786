/* Finds the cgroups that holdfast itself is in. A sandbox's cgroups are made below them. */
#pragma once

#include "host/mounts.h"

/*
 * Puts the folder of this process's cgroup in `path` (PATH_MAX bytes). `membership` is the text of
 * /proc/self/cgroup, and `controller` names a v1 hierarchy, or is "" for v2.
 * Returns 0, or -ENOENT if there is no such hierarchy or it is not mounted.
 */
int cgroup_home_find(const char *membership, const struct host_mounts *mounts,
                     const char *controller, char *path);

/*
 * Hands the v2 controllers down to the children of `home`. The kernel refuses while processes are
 * in it, so if holdfast is the only one it steps aside into a child. Returns whether it did.
 */
bool cgroup_home_delegate(int home);

/* Undoes a step aside. */
void cgroup_home_restore(int home);
