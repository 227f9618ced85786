#include "jail/cgroup_probe.h"

#include <linux/sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/random.h"

static const char *const ways[] = {
    [CGROUP_WAY_NONE] = "none",
    [CGROUP_WAY_V1] = "cgroup v1",
    [CGROUP_WAY_DELEGATED] = "cgroup v2, in a delegated subtree",
    [CGROUP_WAY_SCOPE] = "cgroup v2, in a scope from systemd",
};

static const struct {
    const char *cause;
    const char *fix;
} obstacles[OBSTACLE_COUNT] = {
    [OBSTACLE_NOT_MOUNTED] = {"holdfast's cgroup is not mounted here",
                              "mount cgroup2 at /sys/fs/cgroup"},
    [OBSTACLE_READ_ONLY] = {"the cgroup tree is read-only, as in most containers",
                            "give the container a writable cgroup tree, or limit the container "
                            "as a whole"},
    [OBSTACLE_NOT_DELEGATED] = {"holdfast's cgroup is not delegated to this user",
                                "in a systemd service, set Delegate=yes. Otherwise have root hand "
                                "over a cgroup, or with cgroup v1 run as root"},
    [OBSTACLE_CROWDED] = {"holdfast's cgroup is delegated, but holds other processes",
                          "move them all into a child of it, as DelegateSubgroup= does"},
    [OBSTACLE_LIMITED] = {"holdfast's cgroup has limits, which a cgroup elsewhere would escape",
                          "set those limits on the slice or the parent cgroup instead"},
    [OBSTACLE_NO_SYSTEMD] = {"there is no systemd on this user's bus to ask for a scope",
                             "install dbus-user-session and log in again, or run `loginctl "
                             "enable-linger`. Root needs only dbus"},
    [OBSTACLE_SYSTEMD_FAILED] = {"systemd refused a scope, or did not answer in time",
                                 "see what `systemd-run --user --scope true` says, as root "
                                 "without --user"},
    [OBSTACLE_NO_CONTROLLER] = {"the memory, pids or cpu controller is not handed down this far",
                                "for a user under systemd, run `sudo systemctl edit "
                                "user@.service`, set Delegate=memory pids cpu and log in again. "
                                "Otherwise enable them in the parent's cgroup.subtree_control"},
    [OBSTACLE_NO_ENTRY] = {"a cgroup can be made, but no process can be started in it",
                           "allow clone3 in the container's seccomp profile"},
};

/* Starts a child in the v2 cgroup, if there is one, which then joins those of v1. */
static bool can_enter(int v2, const struct fds *tasks)
{
    struct clone_args arguments = {.flags = CLONE_INTO_CGROUP, .cgroup = (unsigned)v2};
    long child = v2 >= 0 ? syscall(SYS_clone3, &arguments, sizeof arguments)
                         : syscall(SYS_clone, 0, NULL, NULL, NULL, NULL);
    if (child == 0) {
        for (size_t i = 0; i < tasks->count; i++)
            if (write(tasks->items[i], "0", 1) != 1)
                _exit(EXIT_FAILURE);
        _exit(EXIT_SUCCESS);
    }
    int status = -1;
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid((pid_t)child, &status, __WALL));
    return status == 0;
}

static enum cgroup_way way_of(const struct cgroup *cgroup, int v2)
{
    if (v2 < 0)
        return cgroup->count > 0 ? CGROUP_WAY_V1 : CGROUP_WAY_NONE;
    return cgroup->place.in_scope ? CGROUP_WAY_SCOPE : CGROUP_WAY_DELEGATED;
}

static void try_cgroups(struct cgroup_report *report, struct cgroup *cgroup,
                        const struct host_mounts *mounts)
{
    char id[13] = "probe";
    random_word(id, sizeof id - 1);
    auto_fds struct fds tasks = {0};
    int v2 = cgroup_make_v2(cgroup, id, mounts);
    if (cgroup_make_v1(cgroup, mounts, &tasks, &(struct error){0}) < 0 || !can_enter(v2, &tasks)) {
        report->obstacle = OBSTACLE_NO_ENTRY;
        return;
    }
    report->way = way_of(cgroup, v2);
    enum cgroup_obstacle obstacle = cgroup->place.obstacle;
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        report->has[i] = cgroup->of[i] != NULL;
        if (!report->has[i])
            report->obstacle = obstacle == OBSTACLE_NONE ? OBSTACLE_NO_CONTROLLER : obstacle;
    }
}

void cgroup_probe(struct cgroup_report *report, const struct host_mounts *mounts)
{
    struct cgroup cgroup = {0};
    *report = (struct cgroup_report){0};
    try_cgroups(report, &cgroup, mounts);
    cgroup_remove(&cgroup);
    report->way_text = ways[report->way];
    report->cause = obstacles[report->obstacle].cause;
    report->fix = obstacles[report->obstacle].fix;
}
