#include "jail/notification.h"

#include <linux/openat2.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"

int notification_receive(int listener, struct notification *call)
{
    memset(call, 0, sizeof *call);
    call->listener = listener;
    return or_errno(ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call->request));
}

/* Sending fails only when the caller has gone, and then nobody is left to tell. */
void notification_answer(const struct notification *call, int status)
{
    struct seccomp_notif_resp answer = {
        .id = call->request.id, .val = status > 0 ? status : 0, .error = status < 0 ? status : 0};
    ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

void notification_proceed(const struct notification *call)
{
    struct seccomp_notif_resp answer = {
        .id = call->request.id,
        .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE,
    };
    ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

/* If the caller died, its number may be another process's by now. */
bool notification_is_waiting(const struct notification *call)
{
    return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->request.id) == 0;
}

int notification_read(const struct notification *call, uint64_t address, void *out, size_t size)
{
    struct iovec here = {.iov_base = out, .iov_len = size};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
    struct iovec there = {.iov_base = (void *)(uintptr_t)address, .iov_len = size};
    ssize_t length = process_vm_readv((pid_t)call->request.pid, &here, 1, &there, 1, 0);
    if (length < 0)
        return negative_errno();
    return notification_is_waiting(call) ? (int)length : -ESRCH;
}

int notification_read_path(const struct notification *call, uint64_t address, char *path)
{
    int length = notification_read(call, address, path, PATH_MAX);
    if (length < 0)
        return length;
    return memchr(path, '\0', (size_t)length) ? 0 : -ENAMETOOLONG;
}

int notification_open_fd(const struct notification *call, int fd)
{
    char path[PATH_MAX];
    if (fd == AT_FDCWD)
        path_format(path, "/proc/%u/cwd", call->request.pid);
    else
        path_format(path, "/proc/%u/fd/%d", call->request.pid, fd);
    auto_close int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0)
        return errno == ENOENT ? -EBADF : -EPERM;
    return notification_is_waiting(call) ? move_fd(&handle) : -ESRCH;
}

/* Takes "/proc/self/fd/N", or another name for a descriptor, off the front of a path. */
static const char *take_descriptor(const char *path, int *fd)
{
    static const char *const tables[] = {"/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        const char *number = path_below(path, tables[i]);
        char *end = NULL;
        long value = number ? strtol(number, &end, 10) : -1;
        if (value >= 0 && value <= INT_MAX && end > number && (!*end || *end == '/')) {
            *fd = (int)value;
            return end + strspn(end, "/");
        }
    }
    *fd = AT_FDCWD;
    const char *rest = path_below(path, "/proc/self/cwd");
    return rest ? rest + strspn(rest, "/") : NULL;
}

int notification_open_start(const struct notification *call, int folder, const char **path)
{
    int fd;
    const char *rest = take_descriptor(*path, &fd);
    if (rest)
        *path = rest;
    else if (**path != '/')
        fd = folder;
    return notification_open_fd(call, fd);
}

int notification_open_path(const struct notification *call, int folder, const char *path, int flags)
{
    if (!path[0])
        return -ENOENT;
    auto_close int start = notification_open_start(call, folder, &path);
    if (start < 0 || !path[0])
        return move_fd(&start);
    /* Followed here, a link such as /proc/self/exe would be init's and not the caller's. */
    return open_resolving(start, path, O_PATH | flags, RESOLVE_NO_MAGICLINKS);
}

int notification_read_octal(const struct notification *call, const char *name, const char *label)
{
    char path[PATH_MAX];
    char text[512];
    path_format(path, "/proc/%u/%s", call->request.pid, name);
    int status = read_setting(AT_FDCWD, path, text, sizeof text);
    /* Not in the first line, which for `status` is a name that the caller chose. */
    const char *rest = status < 0 ? NULL : strchr(text, '\n');
    const char *found = rest ? strstr(rest, label) : NULL;
    return found ? (int)(strtoul(found + strlen(label), NULL, 8) & INT_MAX) : -ENOENT;
}

int notification_give_fd(const struct notification *call, int fd, int number, bool close_on_exec)
{
    struct seccomp_notif_addfd request = {
        .id = call->request.id,
        .flags = number < 0 ? 0U : (unsigned)SECCOMP_ADDFD_FLAG_SETFD,
        .srcfd = (unsigned)fd,
        .newfd = number < 0 ? 0 : (unsigned)number,
        .newfd_flags = close_on_exec ? O_CLOEXEC : 0,
    };
    return or_errno(ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request));
}
