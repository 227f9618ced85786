/* What a v2 cgroup's path says about the systemd unit that it belongs to. No system calls. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* The paths are cgroups, as /proc/self/cgroup spells them. Each is the given one or above it. */
struct cgroup_unit {
    char path[PATH_MAX];  /* the innermost unit, or "" if there is none */
    bool is_users;        /* a user's systemd runs it, not the system's */
    bool may_leave;       /* for a scope from the caller's systemd: the system's, for root */
    bool same_manager;    /* that systemd is also the one that runs the unit */
    char slice[PATH_MAX]; /* with may_leave: the cgroup that such a scope would still be below */
};

/* `uid` is the caller's. */
void cgroup_unit_of(const char *cgroup, uid_t uid, struct cgroup_unit *unit);

/* The name that systemd knows a unit's cgroup by. It points into `path`. */
const char *cgroup_unit_name(const char *path);
