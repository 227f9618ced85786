#include "jail/idmap.h"

#include <sched.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "jail/mounting.h"

#define ID_COUNT 4294967295U

enum {
    STACK_BYTES = 4096
};

/* Maps `owner` to `command` and, if possible, lets every other id but `command` be itself. */
static int write_map(int process, const char *file, uint32_t owner, uint32_t command)
{
    if (owner >= command)
        return write_setting(process, file, "%u %u 1\n", owner, command);
    auto_buffer struct buffer map = {0};
    if (owner > 0)
        buffer_printf(&map, "0 0 %u\n", owner);
    buffer_printf(&map, "%u %u 1\n", owner, command);
    if (command - owner > 1)
        buffer_printf(&map, "%u %u %u\n", owner + 1, owner + 1, command - owner - 1);
    buffer_printf(&map, "%u %u %u\n", command + 1, command + 1, ID_COUNT - command - 1);
    if (!map.failed && write_setting(process, file, "%s", map.data) == 0)
        return 0;
    return write_setting(process, file, "%u %u 1\n", owner, command);
}

__attribute__((no_sanitize("address"))) static int leave_at_once(void *unused)
{
    (void)unused;
    return 0;
}

static int map_namespace_of(pid_t pid, struct identity owner, struct identity command)
{
    char path[PATH_MAX];
    path_format(path, "/proc/%d", pid);
    auto_close int process = or_errno(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
    int status = process < 0 ? process : write_map(process, "uid_map", owner.uid, command.uid);
    if (status == 0)
        status = write_map(process, "gid_map", owner.gid, command.gid);
    return status < 0 ? status : or_errno(openat(process, "ns/user", O_RDONLY | O_CLOEXEC));
}

void idmap_finish(struct idmap *idmap)
{
    if (idmap->helper > 0)
        TEMP_FAILURE_RETRY(waitpid(idmap->helper, NULL, __WALL));
    free(idmap->stack);
    *idmap = (struct idmap){0};
}

/* Only a process can make a user namespace. One that has exited holds it until it is reaped. */
static int make_namespace(struct idmap *idmap, struct identity owner, struct identity command)
{
    idmap_finish(idmap);
    idmap->stack = malloc(STACK_BYTES);
    if (!idmap->stack)
        return -ENOMEM;
    idmap->helper = clone(leave_at_once, idmap->stack + STACK_BYTES,
                          CLONE_NEWUSER | CLONE_VM | CLONE_FILES, NULL);
    return idmap->helper < 0 ? negative_errno() : map_namespace_of(idmap->helper, owner, command);
}

struct identity idmap_owner(const struct mount *mount, const struct caller *caller)
{
    const struct stat *info = &mount->source.info;
    /* New files get this owner, so it is the caller wherever that is enough to write. */
    bool open_to_all = (info->st_mode & S_IRWXO) == S_IRWXO;
    if (mount->kind == MOUNT_WRITE && open_to_all)
        return caller->own;
    return (struct identity){info->st_uid, info->st_gid};
}

static void detach_mapped(struct mount *mount, int user_namespace)
{
    uint64_t attributes = mount->kind == MOUNT_WRITE ? HARMLESS : READ_ONLY;
    auto_close int handle = source_open(&mount->source, O_PATH);
    auto_close int tree = handle < 0 ? handle : tree_clone(handle, "", attributes);
    if (tree < 0 || tree_map_ids(tree, user_namespace) < 0)
        return;
    mount->source.fd = move_fd(&tree);
    mount->source.detached = true;
}

void idmap_sources(struct idmap *idmap, struct plan *plan, const struct caller *caller)
{
    auto_close int user_namespace = -1;
    struct identity mapped = {0};
    for (size_t i = 0; i < plan->count; i++) {
        struct mount *mount = plan->mounts[i];
        if (!mount->as_caller || mount->kind == MOUNT_COPY)
            continue;
        struct identity owner = idmap_owner(mount, caller);
        if (user_namespace < 0 || owner.uid != mapped.uid || owner.gid != mapped.gid) {
            close_fd(&user_namespace);
            user_namespace = make_namespace(idmap, owner, caller->host);
            mapped = owner;
        }
        if (user_namespace >= 0)
            detach_mapped(mount, user_namespace);
    }
}
