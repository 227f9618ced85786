#include "jail/cgroup_home.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

#define ASIDE "holdfast.supervisor"

static const char *const controllers[] = {"memory", "pids", "cpu"};

/* Is `word` among the first `length` bytes of a list with commas or blanks? */
static bool lists(const char *list, size_t length, const char *word)
{
    for (const char *end = list + length; list < end;) {
        size_t size = strcspn(list, ",: \n");
        if (size == strlen(word) && strncmp(list, word, size) == 0)
            return true;
        list += size + 1;
    }
    return false;
}

/* Lines read ID:CONTROLLERS:PATH. */
static int find_membership(const char *text, const char *controller, char *cgroup)
{
    while (*text) {
        const char *end = strchrnul(text, '\n');
        const char *names = memchr(text, ':', (size_t)(end - text));
        const char *path = names ? memchr(names + 1, ':', (size_t)(end - names - 1)) : NULL;
        size_t length = path ? (size_t)(path - names - 1) : 0;
        if (path && (controller[0] ? lists(names + 1, length, controller) : length == 0))
            return path_format(cgroup, "%.*s", (int)(end - path - 1), path + 1);
        text = end + (*end == '\n');
    }
    return -ENOENT;
}

int cgroup_home_find(const char *membership, const struct host_mounts *mounts,
                     const char *controller, char *path)
{
    char cgroup[PATH_MAX];
    /* A path with ".." lies outside this cgroup namespace, and so outside any mount of it. */
    if (find_membership(membership, controller, cgroup) < 0 || starts_with(cgroup, "/.."))
        return -ENOENT;
    for (size_t i = mounts->count; i-- > 0;) {
        const struct host_mount *mount = &mounts->items[i];
        const char *rest = path_below(cgroup, mount->root);
        if (rest && strcmp(mount->type, controller[0] ? "cgroup" : "cgroup2") == 0 &&
            (!controller[0] || lists(mount->options, strlen(mount->options), controller)))
            return path_join(path, mount->point, rest);
    }
    return -ENOENT;
}

/* Writes "+memory +pids +cpu", or the same with "-", for those that are not yet in that state. */
static int switch_controllers(int home, bool on)
{
    char offered[256];
    char enabled[256];
    if (read_setting(home, "cgroup.controllers", offered, sizeof offered) < 0 ||
        read_setting(home, "cgroup.subtree_control", enabled, sizeof enabled) < 0)
        return negative_errno();
    auto_buffer struct buffer order = {0};
    for (size_t i = 0; i < COUNT_OF(controllers); i++)
        if (lists(offered, strlen(offered), controllers[i]) &&
            lists(enabled, strlen(enabled), controllers[i]) != on)
            buffer_printf(&order, "%c%s ", on ? '+' : '-', controllers[i]);
    if (order.failed)
        return -ENOMEM;
    /* With only pids and cpu, the write would succeed and spoil `home` for memory and processes. */
    if (on && !lists(offered, strlen(offered), "memory"))
        return -ENOTSUP;
    return order.length ? write_setting(home, "cgroup.subtree_control", "%s", order.data) : 0;
}

static bool is_alone_in(int home)
{
    char members[64];
    char self[32];
    snprintf(self, sizeof self, "%d\n", getpid());
    return read_setting(home, "cgroup.procs", members, sizeof members) > 0 &&
           strcmp(members, self) == 0;
}

bool cgroup_home_delegate(int home)
{
    if (switch_controllers(home, true) != -EBUSY || !is_alone_in(home) ||
        mkdirat(home, ASIDE, 0755) < 0)
        return false;
    if (write_setting(home, ASIDE "/cgroup.procs", "0") == 0)
        switch_controllers(home, true);
    return true;
}

void cgroup_home_restore(int home)
{
    switch_controllers(home, false);
    write_setting(home, "cgroup.procs", "0");
    unlinkat(home, ASIDE, AT_REMOVEDIR);
}
