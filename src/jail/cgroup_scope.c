#include "jail/cgroup_scope.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "jail/busctl.h"

#define ID_CHARACTERS 12
#define PREFIX "holdfast-"
#define SUFFIX ".scope"
#define SYSTEMD "org.freedesktop.systemd1"
#define MANAGER_INTERFACE "org.freedesktop.systemd1.Manager"
#define MANAGER "/org/freedesktop/systemd1"
#define CALLERS_UNIT "/org/freedesktop/systemd1/unit/self"

enum {
    PATIENCE_MS = 2000,
    LOOK_EVERY_US = 250
};

/* Adds the a(sv) of StartTransientUnit, as busctl spells it, and returns how many there are. */
static int add_properties(struct busctl_call *call, const struct cgroup_unit *from, const char *pid,
                          const char *tasks_max)
{
    int count = 5;
    BUSCTL_ADD(call, "PIDs", "au", "1", pid);
    BUSCTL_ADD(call, "Delegate", "b", "true");
    BUSCTL_ADD(call, "TasksMax", "t", tasks_max);
    BUSCTL_ADD(call, "CollectMode", "s", "inactive-or-failed");
    /* This fails once busctl is gone, so a systemd that wakes up late moves nothing. */
    BUSCTL_ADD(call, "AddRef", "b", "true");
    if (from->same_manager) {
        BUSCTL_ADD(call, "PartOf", "as", "1", cgroup_unit_name(from->path));
        count++;
    }
    /* A user's systemd is itself inside the system's slice, and does not know its name. */
    if ((from->same_manager || geteuid() == 0) && strcmp(from->slice, "/") != 0) {
        BUSCTL_ADD(call, "Slice", "s", cgroup_unit_name(from->slice));
        count++;
    }
    return count;
}

static int ask_for(const char *name, const struct cgroup_unit *from, uint64_t tasks_max,
                   uint64_t deadline_ms)
{
    char pid[16];
    char tasks[24];
    char count[16];
    struct busctl_call call = {0};
    snprintf(pid, sizeof pid, "%d", getpid());
    snprintf(tasks, sizeof tasks, "%" PRIu64, tasks_max);
    BUSCTL_ADD(&call, "--", "call", SYSTEMD, MANAGER, MANAGER_INTERFACE, "StartTransientUnit",
               "ssa(sv)a(sa(sv))", name, "fail", count);
    snprintf(count, sizeof count, "%d", add_properties(&call, from, pid, tasks));
    BUSCTL_ADD(&call, "0");
    return busctl_run(&call, deadline_ms);
}

static bool is_in(const char *name)
{
    char membership[2 * PATH_MAX];
    return read_setting(AT_FDCWD, "/proc/self/cgroup", membership, sizeof membership) > 0 &&
           strstr(membership, name);
}

int cgroup_scope_enter(const struct cgroup_unit *from, const char *id, uint64_t tasks_max)
{
    char name[64];
    snprintf(name, sizeof name, PREFIX "%s" SUFFIX, id);
    uint64_t deadline_ms = now_ms() + PATIENCE_MS;
    int status = ask_for(name, from, tasks_max, deadline_ms);
    /* The answer says only that the job is queued. */
    while (!is_in(name)) {
        if (status < 0 || now_ms() >= deadline_ms)
            return status < 0 ? status : -ETIMEDOUT;
        usleep(LOOK_EVERY_US);
    }
    return 0;
}

bool cgroup_scope_unit_is_delegated(const struct cgroup_unit *unit)
{
    const char *interface = ends_with(unit->path, SUFFIX) ? SYSTEMD ".Scope" : SYSTEMD ".Service";
    struct busctl_call call = {0};
    BUSCTL_ADD(&call, "get-property", SYSTEMD, CALLERS_UNIT, interface, "Delegate");
    return busctl_run(&call, now_ms() + PATIENCE_MS) == 0 && strcmp(call.answer, "b true\n") == 0;
}

bool cgroup_scope_is_ours(const char *path)
{
    const char *name = path_last(path);
    return starts_with(name, PREFIX) && ends_with(name, SUFFIX) &&
           strlen(name) == strlen(PREFIX SUFFIX) + ID_CHARACTERS;
}
