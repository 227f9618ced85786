/*
 * The host's /dev/shm holds other programs' memory, and the C library knows no other place for a
 * semaphore. So its calls for names there are led to the sandbox's own folder. This is help and not
 * a guard: whatever proceeds instead meets Landlock.
 */
#include <string.h>
#include <sys/syscall.h>

#include "base/path.h"
#include "base/tree.h"
#include "jail/broker.h"

#define SHARED_MEMORY "/dev/shm"
#define CREATING (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))

/* The name that the path at `address` has in /dev/shm, or NULL. `path` takes PATH_MAX bytes. */
static const char *shared_name(const struct calls *calls, const struct notification *call,
                               uint64_t address, char *path)
{
    if (notification_read_path(call, address, path) < 0)
        return NULL;
    const char *name = path_below(path, SHARED_MEMORY);
    bool is_own = name && name[0] && !strchr(name, '/') &&
                  plan_find(calls->plan, path)->kind == MOUNT_PRIVATE;
    return is_own ? name : NULL;
}

static int open_own_folder(const struct calls *calls)
{
    char path[PATH_MAX];
    int status =
        path_join(path, calls->plan->scratch.path, plan_find(calls->plan, SHARED_MEMORY)->text);
    return status < 0 ? status : open_exact(path, O_PATH | O_DIRECTORY);
}

int broker_open(const struct calls *calls, const struct notification *call)
{
    const __u64 *arguments = call->request.data.args + (call->request.data.nr == SYS_openat);
    int flags = (int)arguments[1];
    int access = flags & O_ACCMODE;
    /* Old Landlock lets the first empty any readable file, and none judges the second. */
    if ((access == O_RDONLY && (flags & O_TRUNC)) || access == O_ACCMODE)
        return -EACCES;
    if ((flags & CREATING) && (arguments[2] & (S_ISUID | S_ISGID)))
        return BROKER_REFUSE;
    char path[PATH_MAX];
    const char *name = shared_name(calls, call, arguments[0], path);
    if (!name)
        return BROKER_PROCEED;
    auto_close int folder = open_own_folder(calls);
    int kept = flags & (O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC);
    auto_close int fd =
        or_errno(openat(folder, name, kept | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
    int given = fd < 0 ? fd : notification_give_fd(call, fd, -1, flags & O_CLOEXEC);
    if (given < 0)
        return given;
    notification_answer(call, given);
    return BROKER_ANSWERED;
}

int broker_link(const struct calls *calls, const struct notification *call)
{
    const __u64 *arguments = call->request.data.args;
    bool has_folders = call->request.data.nr == SYS_linkat;
    char old_path[PATH_MAX];
    char new_path[PATH_MAX];
    const char *old_name = shared_name(calls, call, arguments[has_folders ? 1 : 0], old_path);
    const char *new_name = shared_name(calls, call, arguments[has_folders ? 3 : 1], new_path);
    if (!old_name || !new_name)
        return BROKER_PROCEED;
    auto_close int folder = open_own_folder(calls);
    return or_errno(linkat(folder, old_name, folder, new_name, 0));
}

int broker_unlink(const struct calls *calls, const struct notification *call)
{
    const struct seccomp_data *data = &call->request.data;
    char path[PATH_MAX];
    const char *name = shared_name(calls, call, data->args[data->nr == SYS_unlinkat], path);
    if (!name)
        return BROKER_PROCEED;
    auto_close int folder = open_own_folder(calls);
    return or_errno(unlinkat(folder, name, 0));
}
