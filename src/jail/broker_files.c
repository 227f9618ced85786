/* Modes, owners, times and sizes, which Landlock lets anyone change who owns the file. */
#include <sys/syscall.h>
#include <sys/time.h>

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "jail/broker.h"

#ifdef SYS_open
#define HAS_NO_FOLDER(number) \
    ((number) == SYS_chmod || (number) == SYS_chown || (number) == SYS_lchown)
#define IS_LCHOWN(number) ((number) == SYS_lchown)
#else
#define HAS_NO_FOLDER(number) false
#define IS_LCHOWN(number) false
#endif

bool broker_may_change(const struct plan *plan, int handle)
{
    char path[PATH_MAX];
    struct stat info;
    if (fstat(handle, &info) < 0 || read_link(AT_FDCWD, handle_path(handle).text, path) < 0)
        return false;
    /* No descriptor of the host's reaches the command, so these are its own. */
    if (starts_with(path, "pipe:") || starts_with(path, "socket:") ||
        (starts_with(path, "/memfd:") && info.st_nlink == 0))
        return true;
    /* Landlock lets nothing be moved or linked into such a place from outside. */
    for (size_t i = 0; i < plan->opening_count; i++)
        if (plan->openings[i].kind == OPENING_WRITE && path_within(path, plan->openings[i].path))
            return true;
    return false;
}

/* `path_at` is the path's address, or 0 for the descriptor itself. `flags` are AT_ flags. */
static int open_changeable(const struct calls *calls, const struct notification *call, int folder,
                           uint64_t path_at, int flags)
{
    char path[PATH_MAX] = "";
    int status = path_at ? notification_read_path(call, path_at, path) : 0;
    if (status < 0 || (flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)))
        return status < 0 ? status : -EINVAL;
    if (!path_at && folder < 0)
        return -EBADF;
    auto_close int target =
        !path_at || (!path[0] && (flags & AT_EMPTY_PATH))
            ? notification_open_fd(call, folder)
            : notification_open_path(call, folder, path,
                                     flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0);
    if (target < 0)
        return target;
    return broker_may_change(calls->plan, target) ? move_fd(&target) : -EACCES;
}

/* For the calls that come as NAME(path, ...), fNAME(fd, ...) and fNAMEat(folder, path, ...). */
static int open_subject(const struct calls *calls, const struct notification *call, bool by_fd,
                        int flags, const __u64 **rest)
{
    const __u64 *arguments = call->request.data.args;
    bool by_path = HAS_NO_FOLDER(call->request.data.nr);
    *rest = arguments + (by_fd || by_path ? 1 : 2);
    return open_changeable(calls, call, by_path ? AT_FDCWD : (int)arguments[0],
                           by_fd ? 0 : arguments[!by_path], flags);
}

int broker_chmod(const struct calls *calls, const struct notification *call)
{
    const __u64 *rest;
    auto_close int target =
        open_subject(calls, call, call->request.data.nr == SYS_fchmod, 0, &rest);
    return target < 0 ? target : calls_chmod_plainly(target, (mode_t)rest[0]);
}

int broker_chown(const struct calls *calls, const struct notification *call)
{
    const struct seccomp_data *data = &call->request.data;
    int flags = data->nr == SYS_fchownat ? (int)data->args[4]
                : IS_LCHOWN(data->nr)    ? AT_SYMLINK_NOFOLLOW
                                         : 0;
    const __u64 *rest;
    auto_close int target = open_subject(calls, call, data->nr == SYS_fchown, flags, &rest);
    int status =
        target < 0 ? target
                   : or_errno(fchownat(target, "", (uid_t)rest[0], (gid_t)rest[1], AT_EMPTY_PATH));
    /* Under root, tar and cp -a count on giving files away, which takes a capability. They keep
     * their owner. */
    return target >= 0 && status == -EPERM && getuid() == 0 ? 0 : status;
}

int broker_set_times(const struct calls *calls, const struct notification *call)
{
    const __u64 *arguments = call->request.data.args;
    struct timespec times[2];
    if (arguments[2] && notification_read(call, arguments[2], times, sizeof times) != sizeof times)
        return -EFAULT;
    auto_close int target =
        open_changeable(calls, call, (int)arguments[0], arguments[1], (int)arguments[3]);
    return target < 0 ? target
                      : or_errno(utimensat(AT_FDCWD, handle_path(target).text,
                                           arguments[2] ? times : NULL, 0));
}

int broker_set_old_times(const struct calls *calls, const struct notification *call)
{
    const __u64 *arguments = call->request.data.args;
    struct timeval times[2];
    if (arguments[1] && notification_read(call, arguments[1], times, sizeof times) != sizeof times)
        return -EFAULT;
    auto_close int target = open_changeable(calls, call, AT_FDCWD, arguments[0], 0);
    return target < 0 ? target
                      : or_errno(utimes(handle_path(target).text, arguments[1] ? times : NULL));
}

int broker_truncate(const struct calls *calls, const struct notification *call)
{
    const __u64 *arguments = call->request.data.args;
    auto_close int target = open_changeable(calls, call, AT_FDCWD, arguments[0], 0);
    return target < 0 ? target : or_errno(truncate(handle_path(target).text, (off_t)arguments[1]));
}
