#include "jail/cgroup_place.h"

#include <string.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "jail/cgroup_home.h"
#include "jail/cgroup_scope.h"

static int open_cgroup(const struct host_mounts *mounts, const char *cgroup)
{
    char path[PATH_MAX];
    int status = cgroup_home_folder(cgroup, mounts, "", path);
    return status < 0 ? status : open_exact(path, O_PATH | O_DIRECTORY);
}

static bool systemd_is_running(void)
{
    return access("/run/systemd/system", F_OK) == 0;
}

/* Any user can read the first, which the system's systemd sets from version 251. */
static bool is_marked_delegated(const struct host_mounts *mounts, const char *cgroup)
{
    char path[PATH_MAX];
    return cgroup_home_folder(cgroup, mounts, "", path) == 0 &&
           (getxattr(path, "user.delegate", NULL, 0) > 0 ||
            getxattr(path, "trusted.delegate", NULL, 0) > 0);
}

/* A user's systemd may leave no mark. Asking is slow, so it is done only if a yes would help. */
static bool users_unit_is_delegated(const struct cgroup_unit *unit, const char *own, int fd)
{
    if (ends_with(unit->path, ".slice"))
        return false;
    bool has_children = strcmp(own, unit->path) != 0;
    return has_children || (cgroup_home_is_private(fd) && cgroup_scope_unit_is_delegated(unit));
}

/*
 * Root can write all that the system's systemd manages, and a user all that the user's does. But
 * systemd may switch the controllers there off again at any time, and the limits would go too.
 * `cgroup`, open as `fd`, is `own` or its parent.
 */
static bool is_delegated(const struct host_mounts *mounts, const char *own, const char *cgroup,
                         int fd)
{
    struct cgroup_unit unit;
    bool is_root = geteuid() == 0;
    cgroup_unit_of(own, geteuid(), &unit);
    if (!unit.path[0])
        return !is_root || strcmp(cgroup, "/") != 0 || !systemd_is_running();
    if (!path_within(cgroup, unit.path))
        return false;
    if (cgroup_scope_is_ours(unit.path) || is_marked_delegated(mounts, unit.path))
        return true;
    return !is_root && (!unit.is_users || users_unit_is_delegated(&unit, own, fd));
}

static int open_delegated(const struct host_mounts *mounts, const char *own, const char *cgroup)
{
    auto_close int fd = open_cgroup(mounts, cgroup);
    /* Starting a process in a child takes the right to move one out of the parent. */
    if (fd < 0 || faccessat(fd, "cgroup.procs", W_OK, 0) < 0 ||
        !is_delegated(mounts, own, cgroup, fd))
        return -1;
    return move_fd(&fd);
}

/* Where nothing is set, each of these files is missing, is empty or starts with "max". */
static bool has_limit(int cgroup)
{
    static const char *const files[] = {"memory.max", "memory.high", "cpu.max", "cpuset.cpus",
                                        "io.max"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        char text[32];
        if (read_setting(cgroup, files[i], text, sizeof text) > 1 && !starts_with(text, "max"))
            return true;
    }
    return false;
}

static uint64_t tasks_limit(int cgroup)
{
    char text[32];
    if (read_setting(cgroup, "pids.max", text, sizeof text) < 0 || starts_with(text, "max"))
        return UINT64_MAX;
    return strtoull(text, NULL, 10);
}

/*
 * Would a limit be escaped by going from `own` to somewhere else below `kept`? That on tasks is
 * given apart, since systemd sets one on nearly every unit.
 */
static bool would_escape(const struct host_mounts *mounts, const char *own, const char *kept,
                         uint64_t *tasks_max)
{
    char cgroup[PATH_MAX];
    *tasks_max = UINT64_MAX;
    for (path_format(cgroup, "%s", own); strlen(cgroup) > strlen(kept); path_drop_last(cgroup)) {
        auto_close int fd = open_cgroup(mounts, cgroup);
        if (fd < 0 || has_limit(fd))
            return true;
        *tasks_max = smaller(*tasks_max, tasks_limit(fd));
    }
    return false;
}

static bool gets_controllers(struct cgroup_place *place, int home)
{
    if (home < 0)
        return false;
    int status = cgroup_home_enable(home);
    if (status == -EBUSY && (status = cgroup_home_step_aside(home)) == 0)
        place->must_restore = !place->in_scope; /* A scope goes as a whole. */
    if (status < 0)
        place->obstacle = status == -EBUSY ? OBSTACLE_CROWDED : OBSTACLE_NO_CONTROLLER;
    else
        place->obstacle = OBSTACLE_NONE;
    return status == 0;
}

static int try_parent(struct cgroup_place *place, const struct host_mounts *mounts, const char *own)
{
    char parent[PATH_MAX];
    path_format(parent, "%s", own);
    path_drop_last(parent);
    auto_close int home = strcmp(parent, own) == 0 ? -1 : open_delegated(mounts, own, parent);
    uint64_t tasks_max;
    if (home < 0)
        return -1;
    if (would_escape(mounts, own, parent, &tasks_max) || tasks_max != UINT64_MAX) {
        place->obstacle = OBSTACLE_LIMITED;
        return -1;
    }
    if (cgroup_home_enable(home) < 0)
        return -1;
    place->obstacle = OBSTACLE_NONE;
    return move_fd(&home);
}

/* After a success, `own` is the scope. */
static bool enter_scope(struct cgroup_place *place, const struct host_mounts *mounts, char *own,
                        const char *id)
{
    struct cgroup_unit unit;
    uint64_t tasks_max;
    cgroup_unit_of(own, geteuid(), &unit);
    if (place->in_scope || !unit.may_leave || !systemd_is_running())
        return false;
    if (would_escape(mounts, own, unit.slice, &tasks_max)) {
        place->obstacle = OBSTACLE_LIMITED;
        return false;
    }
    auto_buffer struct buffer membership = {0};
    int status = cgroup_scope_enter(&unit, id, tasks_max);
    if (status == 0 && (status = cgroup_home_read(&membership)) == 0)
        status = cgroup_home_name(buffer_text(&membership), "", own);
    if (status < 0)
        place->obstacle = status == -ENOENT ? OBSTACLE_NO_SYSTEMD : OBSTACLE_SYSTEMD_FAILED;
    place->in_scope = status == 0;
    return place->in_scope;
}

static enum cgroup_obstacle first_obstacle(const struct host_mounts *mounts, const char *own)
{
    auto_close int fd = open_cgroup(mounts, own);
    struct statvfs info;
    if (fd < 0 || fstatvfs(fd, &info) < 0)
        return OBSTACLE_NOT_MOUNTED;
    return info.f_flag & ST_RDONLY ? OBSTACLE_READ_ONLY : OBSTACLE_NOT_DELEGATED;
}

static int choose(struct cgroup_place *place, const struct host_mounts *mounts, char *own,
                  const char *id)
{
    auto_close int home = open_delegated(mounts, own, own);
    if (gets_controllers(place, home))
        return move_fd(&home);
    int parent = try_parent(place, mounts, own);
    if (parent >= 0)
        return parent;
    if (enter_scope(place, mounts, own, id)) {
        close_fd(&home);
        home = open_delegated(mounts, own, own);
        gets_controllers(place, home);
    }
    return move_fd(&home);
}

int cgroup_place_choose(struct cgroup_place *place, const char *membership,
                        const struct host_mounts *mounts, const char *id)
{
    char own[PATH_MAX];
    *place = (struct cgroup_place){.obstacle = OBSTACLE_NOT_MOUNTED};
    if (cgroup_home_name(membership, "", own) < 0 ||
        (place->obstacle = first_obstacle(mounts, own)) != OBSTACLE_NOT_DELEGATED)
        return -1;
    /* An earlier sandbox of this process has left it there. */
    if (strcmp(path_last(own), CGROUP_ASIDE) == 0)
        path_drop_last(own);
    place->in_scope = cgroup_scope_is_ours(own);

    return choose(place, mounts, own, id);
}
