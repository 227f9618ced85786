#include "jail/cgroup_home.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"

enum {
    MEMBERSHIP_BYTES_MAX = 1 << 20,
    MEMBERS_MAX = 16
};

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

int cgroup_home_read(struct buffer *membership)
{
    return read_file(AT_FDCWD, "/proc/self/cgroup", membership, MEMBERSHIP_BYTES_MAX);
}

/* Lines read ID:CONTROLLERS:PATH. */
int cgroup_home_name(const char *membership, const char *controller, char *cgroup)
{
    for (const char *text = membership; *text;) {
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

int cgroup_home_folder(const char *cgroup, const struct host_mounts *mounts, const char *controller,
                       char *path)
{
    /* A path with ".." lies outside this cgroup namespace, and so outside any mount of it. */
    if (starts_with(cgroup, "/.."))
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

int cgroup_home_find(const char *membership, const struct host_mounts *mounts,
                     const char *controller, char *path)
{
    char cgroup[PATH_MAX];
    if (cgroup_home_name(membership, controller, cgroup) < 0)
        return -ENOENT;
    return cgroup_home_folder(cgroup, mounts, controller, path);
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

int cgroup_home_enable(int home)
{
    return switch_controllers(home, true);
}

/* The gateway and the holder of a root caller's id map may have been started already. */
static bool is_ours(pid_t pid)
{
    siginfo_t info;
    return pid == getpid() ||
           waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

struct members {
    pid_t pids[MEMBERS_MAX];
    size_t count;
};

/* Reads a cgroup.procs. Returns false if a process in it is not ours. */
static bool list_ours(int home, const char *file, struct members *members)
{
    char text[MEMBERS_MAX * 16];
    char *rest = NULL;
    members->count = 0;
    if (read_setting(home, file, text, sizeof text) < 0)
        return false;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        pid_t pid = (pid_t)strtol(line, NULL, 10);
        if (members->count == MEMBERS_MAX || !is_ours(pid))
            return false;
        members->pids[members->count++] = pid;
    }
    return true;
}

bool cgroup_home_is_private(int home)
{
    struct members members;
    return list_ours(home, "cgroup.procs", &members);
}

/* A move that fails shows in the next step, as EBUSY. */
static void move_all(int home, const char *file, const struct members *members)
{
    for (size_t i = 0; i < members->count; i++)
        write_setting(home, file, "%d", members->pids[i]);
}

int cgroup_home_step_aside(int home)
{
    struct members members;
    if (!list_ours(home, "cgroup.procs", &members))
        return -EBUSY;
    if (mkdirat(home, CGROUP_ASIDE, 0755) < 0 && errno != EEXIST)
        return negative_errno();
    move_all(home, CGROUP_ASIDE "/cgroup.procs", &members);
    int status = switch_controllers(home, true);
    if (status < 0)
        cgroup_home_restore(home);
    return status;
}

/* Another sandbox would lose its limits with the controllers. */
static bool has_other_children(int home)
{
    auto_close int folder = open_beneath(home, "", LIST_FOLDER);
    struct listing listing = {.fd = folder};
    for (const struct dirent64 *entry; folder >= 0 && (entry = listing_next(&listing));)
        if (entry->d_type == DT_DIR && starts_with(entry->d_name, "holdfast-"))
            return true;
    return false;
}

void cgroup_home_restore(int home)
{
    if (has_other_children(home))
        return;
    struct members members;
    switch_controllers(home, false);
    if (list_ours(home, CGROUP_ASIDE "/cgroup.procs", &members))
        move_all(home, "cgroup.procs", &members);
    unlinkat(home, CGROUP_ASIDE, AT_REMOVEDIR);
}
