#include "jail/cgroup_unit.h"

#include <fnmatch.h>
#include <string.h>

#include "base/path.h"

static bool is_named(const char *path, const char *pattern)
{
    return fnmatch(pattern, path_last(path), 0) == 0;
}

static bool is_slice(const char *path)
{
    return is_named(path, "*.slice");
}

static bool is_unit(const char *path)
{
    return is_slice(path) || is_named(path, "*.service") || is_named(path, "*.scope");
}

static bool is_user_manager(const char *path)
{
    return is_named(path, "user@*.service");
}

/* Puts the nearest match at or above `from` in `found`, or "" if there is none. */
static bool find_upwards(const char *from, bool (*matches)(const char *), char *found)
{
    path_format(found, "%s", from);
    while (found[0] && !matches(found)) {
        if (strcmp(found, "/") == 0)
            found[0] = '\0';
        path_drop_last(found);
    }
    return found[0] != '\0';
}

static bool is_in_slice_of(const char *path, uid_t uid)
{
    char slice[PATH_MAX];
    path_format(slice, "/user.slice/user-%u.slice", uid);
    return path_within(path, slice);
}

/*
 * Logins and a user's own units are all that may be left. A system service or a container's scope
 * can carry rules that cannot be seen from inside, such as IPAddressDeny, and must keep all its
 * processes. WSL starts its shells in init.scope or at the root.
 */
void cgroup_unit_of(const char *cgroup, uid_t uid, struct cgroup_unit *unit)
{
    char manager[PATH_MAX];
    find_upwards(cgroup, is_unit, unit->path);
    unit->is_users = find_upwards(unit->path, is_user_manager, manager);
    bool is_login = unit->is_users || is_named(unit->path, "session-*.scope");
    bool is_unplaced = strcmp(cgroup, "/") == 0 || strcmp(cgroup, "/init.scope") == 0;
    unit->may_leave = is_unplaced || (is_login && (uid == 0 || is_in_slice_of(cgroup, uid)));
    unit->same_manager = is_login && unit->is_users == (uid != 0);
    if (!find_upwards(unit->is_users && uid == 0 ? manager : unit->path, is_slice, unit->slice))
        path_format(unit->slice, "/");
    /* Directly below a user's manager, the nearest slice is one of the system's. */
    if (unit->is_users && !path_within(unit->slice, manager) && uid != 0)
        unit->same_manager = false;
}

/* systemd puts "_" before a name that could be taken for a controller's file. */
const char *cgroup_unit_name(const char *path)
{
    const char *name = path_last(path);
    return name + (name[0] == '_');
}
