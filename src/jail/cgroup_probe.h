/* Finds out how cgroups come on this machine, by making them as a run does and entering them. */
#pragma once

#include "jail/cgroup.h"

enum cgroup_way {
    CGROUP_WAY_NONE,
    CGROUP_WAY_V1,
    CGROUP_WAY_DELEGATED,
    CGROUP_WAY_SCOPE,
};

/* The strings are constants. */
struct cgroup_report {
    enum cgroup_way way;
    const char *way_text; /* "cgroup v2, in a scope from systemd" */
    bool has[CONTROLLER_COUNT];
    enum cgroup_obstacle obstacle;
    const char *cause; /* These two are NULL when every controller is there. */
    const char *fix;
};

/* Leaves no cgroup behind, but as after a run, this process may now be in a scope of its own. */
void cgroup_probe(struct cgroup_report *report, const struct host_mounts *mounts);
