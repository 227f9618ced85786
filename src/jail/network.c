#include "jail/network.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"

enum {
    STACK_BYTES = 16384
};

/*
 * This shares init's memory, errno included, so it makes bare system calls and nothing else. Only
 * a failure writes errno, and after one the sandbox does not start.
 */
__attribute__((no_sanitize("address"))) static int make_namespace(void *argument)
{
    static const struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    struct network *network = argument;
    if (syscall(SYS_unshare, CLONE_NEWNET) < 0)
        return errno ? errno : EIO;
    long handle = syscall(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = loopback;
    if (handle < 0 || syscall(SYS_ioctl, handle, SIOCSIFFLAGS, &request) < 0)
        return errno ? errno : EIO;
    network->fd = (int)syscall(SYS_ioctl, handle, SIOCGSKNS);
    return network->fd < 0 ? EIO : (int)syscall(SYS_close, handle);
}

/* Left to itself, the scheduler often queues a new process behind its parent. */
static void send_to_another_core(pid_t pid)
{
    cpu_set_t others;
    int own = sched_getcpu();
    if (own < 0 || sched_getaffinity(0, sizeof others, &others) < 0 || CPU_COUNT(&others) < 2)
        return;
    CPU_CLR((size_t)own, &others);
    sched_setaffinity(pid, sizeof others, &others);
}

int network_begin(struct network *network, struct error *error)
{
    *network = (struct network){.fd = -1, .stack = malloc(STACK_BYTES)};
    if (!network->stack)
        return out_of_memory(error);
    network->helper =
        clone(make_namespace, network->stack + STACK_BYTES, CLONE_VM | CLONE_FILES, network);
    if (network->helper < 0)
        return fail(error, errno, "cannot start a process");
    send_to_another_core(network->helper);
    return 0;
}

int network_enter(struct network *network, struct error *error)
{
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(network->helper, &status, __WALL)) < 0)
        return fail(error, errno, "cannot wait for the network namespace");
    free(network->stack);
    auto_close int namespace = network->fd;
    if (status != 0 || setns(namespace, CLONE_NEWNET) < 0)
        return fail(error, status != 0 ? WEXITSTATUS(status) : errno,
                    "cannot make a network namespace");
    /* A convenience: the network is the command's own, so port 80 may be too. */
    write_setting(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    return 0;
}
