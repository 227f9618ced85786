/* The input is /proc/self/cgroup. A home that is found lies in its own hierarchy's mount. */
#include "fuzz.h"

#include "base/path.h"
#include "base/text.h"
#include "jail/cgroup_home.h"
#include "jail/cgroup_unit.h"

static struct host_mount items[] = {
    {"/", "/cg/unified", "cgroup2", "rw"},
    {"/", "/cg/both", "cgroup", "rw,cpu,cpuacct"},
    {"/docker/ab", "/cg/memory", "cgroup", "rw,memory"},
};
static const char *const controllers[COUNT_OF(items)] = {"", "cpu", "memory"};

/* The unit and its slice are the cgroup itself, or are above it. */
static void check_unit(const char *cgroup, uid_t uid)
{
    struct cgroup_unit unit;
    cgroup_unit_of(cgroup, uid, &unit);
    assert(starts_with(cgroup, unit.path));
    assert(starts_with(unit.path, unit.slice) || strcmp(unit.slice, "/") == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *membership = input_text(data, size);
    const struct host_mounts mounts = {.items = items, .count = COUNT_OF(items)};
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(items); i++)
        if (cgroup_home_find(membership, &mounts, controllers[i], path) == 0)
            assert(path_within(path, items[i].point) && !strchr(path, '\n'));
    if (cgroup_home_name(membership, "", path) == 0) {
        check_unit(path, 0);
        check_unit(path, 1000);
    }
    int unmounted = cgroup_home_find(membership, &mounts, "pids", path);
    assert(unmounted == -ENOENT);
    return 0;
}
