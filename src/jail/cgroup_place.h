/*
 * Chooses the v2 cgroup below which a sandbox's is made. The first of these that works:
 *
 * 1. holdfast's own, if that is delegated and holds no other process;
 * 2. its parent, if that is delegated too;
 * 3. a new scope from systemd;
 * 4. its own without controllers, which still counts CPU time.
 *
 * The second and third are not below the caller's cgroup, so they are taken only where that
 * escapes no limit.
 */
#pragma once

#include "host/mounts.h"

/* Why there is no cgroup, or one that lacks a controller. */
enum cgroup_obstacle {
    OBSTACLE_NONE,
    OBSTACLE_NOT_MOUNTED,
    OBSTACLE_READ_ONLY,
    OBSTACLE_NOT_DELEGATED,
    OBSTACLE_CROWDED,
    OBSTACLE_LIMITED,
    OBSTACLE_NO_SYSTEMD,
    OBSTACLE_SYSTEMD_FAILED,
    OBSTACLE_NO_CONTROLLER,
    OBSTACLE_NO_ENTRY,
    OBSTACLE_COUNT,
};

struct cgroup_place {
    bool in_scope;     /* one that holdfast asked for */
    bool must_restore; /* with cgroup_home_restore, once the sandbox's cgroup is gone */
    enum cgroup_obstacle obstacle;
};

/* Returns the chosen cgroup's folder, or -1. `membership` is the text of /proc/self/cgroup. */
int cgroup_place_choose(struct cgroup_place *place, const char *membership,
                        const struct host_mounts *mounts, const char *id);
