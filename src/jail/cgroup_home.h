/* Finds the cgroups that holdfast itself is in, and readies one to be a sandbox's parent. */
#pragma once

#include "host/mounts.h"

#define CGROUP_ASIDE "holdfast.supervisor"

/* Appends the text of /proc/self/cgroup. */
int cgroup_home_read(struct buffer *membership);

/*
 * Puts the folder of this process's cgroup in `path` (PATH_MAX bytes). `membership` is the text of
 * /proc/self/cgroup, and `controller` names a v1 hierarchy, or is "" for v2.
 * Returns 0, or -ENOENT if there is no such hierarchy or it is not mounted.
 */
int cgroup_home_find(const char *membership, const struct host_mounts *mounts,
                     const char *controller, char *path);

/* The two halves of that: from the text to a cgroup's name, and from any name to its folder. */
int cgroup_home_name(const char *membership, const char *controller, char *cgroup);
int cgroup_home_folder(const char *cgroup, const struct host_mounts *mounts, const char *controller,
                       char *path);

/* Hands the v2 controllers down to the children of `home`. -EBUSY while processes are in it. */
int cgroup_home_enable(int home);

/* Does it hold nothing but holdfast and its own children? */
bool cgroup_home_is_private(int home);

/*
 * Enables the controllers after moving holdfast and its own children from `home` down into
 * CGROUP_ASIDE. It moves no one else's process: if there is one it returns -EBUSY, with all as it
 * was.
 */
int cgroup_home_step_aside(int home);

/* Undoes a step aside. */
void cgroup_home_restore(int home);
