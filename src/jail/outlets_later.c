/* Outlets for a sandbox that is running. Its init no longer has the capabilities to make them. */
#include <linux/nsfs.h>
#include <linux/sockios.h>
#include <sched.h>
#include <sys/wait.h>

#include "base/channel.h"
#include "jail/outlets.h"
#include "jail/protocol.h"

struct network_handle outlets_network(const struct outlets *outlets)
{
    return (struct network_handle){
        .namespace = outlets->count > 0 ? ioctl(outlets->items[0].fd, SIOCGSKNS) : -1,
        .captures = outlets_have(outlets, OUTLET_CAPTURE),
    };
}

/* It stays in the host's PID and mount namespaces, so nothing in the sandbox can name it. */
static int enter_and_make(const struct network_handle *handle, const struct network_policy *old,
                          const struct network_policy *wider, int channel, struct error *error)
{
    auto_close int owner = ioctl(handle->namespace, NS_GET_USERNS);
    if (setns(owner, CLONE_NEWUSER) < 0 || setns(handle->namespace, CLONE_NEWNET) < 0)
        return fail(error, errno, "cannot enter the sandbox's network");
    return old->mode == NETWORK_NONE
               ? outlets_make(wider, channel, error)
               : outlets_make_more(wider, old->allow.count, handle->captures, channel, error);
}

static int collect(int channel, struct outlets *made, struct error *error)
{
    for (;;) {
        struct message message;
        auto_fds struct fds fds = {0};
        int status = channel_receive(channel, &message, sizeof message, &fds);
        if (status < 0)
            return fail(error, -status, "cannot take the sandbox's new sockets");
        if (message.kind == MESSAGE_READY)
            return 0;
        if (message.kind != MESSAGE_OUTLET || fds.count != 1) {
            *error = message.error;
            return -error->code;
        }
        if (outlets_add(made, (enum outlet_kind)message.value, fds.items[--fds.count]) < 0)
            return out_of_memory(error);
    }
}

int outlets_make_later(const struct network_handle *handle, const struct network_policy *old,
                       const struct network_policy *wider, struct outlets *made,
                       struct error *error)
{
    int ends[2] = {-1, -1};
    pid_t pid = channel_pair(ends) < 0 ? -1 : fork();
    if (pid == 0) {
        struct message last = {.kind = MESSAGE_READY};
        close(ends[0]);
        if (enter_and_make(handle, old, wider, ends[1], &last.error) < 0)
            last.kind = MESSAGE_FAILED;
        channel_send(ends[1], &last, sizeof last, NULL);
        _exit(EXIT_SUCCESS);
    }
    close_fd(&ends[1]);
    int status =
        pid < 0 ? fail(error, errno, "cannot start a process") : collect(ends[0], made, error);
    close_fd(&ends[0]);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return status;
}
