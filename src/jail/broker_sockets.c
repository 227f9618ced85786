/*
 * Unix sockets with names. Init binds or connects a socket of its own, and puts that in the place
 * of the caller's: borrowing the caller's takes pidfd_getfd, which container runtimes refuse.
 */
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "jail/broker.h"

enum {
    RETRY_MS = 5
};

/* Abstract names are shared with the whole host, so only paths will do. */
static int read_socket_path(const struct notification *call, struct sockaddr_un *address)
{
    const __u64 *arguments = call->request.data.args;
    size_t size = smaller((unsigned)arguments[2], sizeof *address);
    *address = (struct sockaddr_un){0};
    int status = notification_read(call, arguments[1], address, size);
    if (status < 0)
        return status;
    if (address->sun_family != AF_UNIX)
        return -EINVAL;
    if (address->sun_path[sizeof address->sun_path - 1])
        return -ENAMETOOLONG;
    return address->sun_path[0] ? 0 : -EACCES;
}

/* Returns the O_ flags of the caller's descriptor, if that is a socket. */
static int read_socket_flags(const struct notification *call)
{
    int number = (int)call->request.data.args[0];
    auto_close int handle = number < 0 ? -EBADF : notification_open_fd(call, number);
    struct stat info;
    if (handle < 0 || fstat(handle, &info) < 0 || !S_ISSOCK(info.st_mode))
        return handle < 0 ? handle : -ENOTSOCK;
    char name[PATH_MAX];
    path_format(name, "fdinfo/%d", number);
    return notification_read_octal(call, name, "flags:");
}

static int replace_socket(const struct notification *call, int own, int flags)
{
    if (fcntl(own, F_SETFL, flags & O_NONBLOCK) < 0)
        return negative_errno();
    int status =
        notification_give_fd(call, own, (int)call->request.data.args[0], flags & O_CLOEXEC);
    return status < 0 ? status : 0;
}

static int make_socket(void)
{
    return or_errno(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

/* By the caller's own spelling, which getsockname repeats. Init's Landlock rules judge the place.
 */
int broker_bind(const struct calls *calls, const struct notification *call)
{
    struct sockaddr_un address;
    int flags = read_socket_flags(call);
    int status = flags < 0 ? flags : read_socket_path(call, &address);
    if (status < 0)
        return status;
    (void)calls;
    auto_close int folder = notification_open_fd(call, AT_FDCWD);
    auto_close int own = make_socket();
    int mask = notification_read_octal(call, "status", "Umask:");
    if (folder < 0 || own < 0 || mask < 0 || fchdir(folder) < 0)
        return -EACCES;
    mode_t own_mask = umask((mode_t)mask);
    status = or_errno(bind(own, (struct sockaddr *)&address, sizeof address));
    umask(own_mask);
    return chdir("/") < 0 || status < 0 ? status : replace_socket(call, own, flags);
}

static bool is_granted_by_name(const struct plan *plan, int handle)
{
    char path[PATH_MAX];
    if (read_link(AT_FDCWD, handle_path(handle).text, path) < 0)
        return false;
    for (size_t i = 0; i < plan->opening_count; i++)
        if (strcmp(path, plan->openings[i].path) == 0)
            return true;
    return false;
}

static int connect_to(const struct notification *call, int own, int target, int flags)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, handle_path(target).text, sizeof(struct handle_path));
    if (connect(own, (struct sockaddr *)&address, sizeof address) < 0)
        return negative_errno();
    return replace_socket(call, own, flags);
}

/* The listener's queue is full, and the caller wants to wait. Init itself never may. */
static int connect_in_child(const struct notification *call, int own, int target, int flags)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? -EAGAIN : BROKER_ANSWERED;
    /* In turns, so that it gives up when the caller has gone. */
    int status;
    do {
        poll(NULL, 0, RETRY_MS);
        status = connect_to(call, own, target, flags);
    } while (status == -EAGAIN && notification_is_waiting(call));
    notification_answer(call, status);
    _exit(EXIT_SUCCESS);
}

int broker_connect(const struct calls *calls, const struct notification *call)
{
    struct sockaddr_un address;
    int flags = read_socket_flags(call);
    int status = flags < 0 ? flags : read_socket_path(call, &address);
    auto_close int target =
        status < 0 ? status : notification_open_path(call, AT_FDCWD, address.sun_path, 0);
    if (target < 0)
        return target;
    if (!broker_may_change(calls->plan, target) && !is_granted_by_name(calls->plan, target))
        return -EACCES;
    auto_close int own = make_socket();
    status = own < 0 ? own : connect_to(call, own, target, flags);
    return status == -EAGAIN && !(flags & O_NONBLOCK) ? connect_in_child(call, own, target, flags)
                                                      : status;
}
