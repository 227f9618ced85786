#include "jail/busctl.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/scope.h"

#define PROGRAM "/usr/bin/busctl"

void busctl_add(struct busctl_call *call, const char *const *words)
{
    while (*words && call->count < BUSCTL_WORDS_MAX - 1)
        call->words[call->count++] = *words++;
}

/* The usual places, not the environment's: agents often start their tools with a bare one. */
static struct sockaddr_un bus_address(uid_t uid)
{
    struct sockaddr_un address = {AF_UNIX, "/run/dbus/system_bus_socket"};
    if (uid != 0)
        snprintf(address.sun_path, sizeof address.sun_path, "/run/user/%u/bus", uid);
    return address;
}

/*
 * A container may have been given the host's bus. There our process id would mean another process,
 * and the sign of it is that the bus has no id here.
 */
static bool is_listening_nearby(const struct sockaddr_un *bus)
{
    auto_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct ucred peer;
    return fd >= 0 && connect(fd, (const struct sockaddr *)bus, sizeof *bus) == 0 &&
           getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.pid != 0;
}

static void execute(const struct busctl_call *call, const struct sockaddr_un *bus)
{
    char address[sizeof *bus + 32];
    snprintf(address, sizeof address, "--address=unix:path=%s", bus->sun_path);
    struct busctl_call whole = {0};
    BUSCTL_ADD(&whole, PROGRAM, address, "--auto-start=no", "--allow-interactive-authorization=no");
    busctl_add(&whole, call->words);
    execve(PROGRAM, (char **)whole.words, (char *[]){NULL});
}

/* busctl gets nothing of the caller's, and does not outlive the process that it speaks for. */
static bool detach(int output, pid_t parent)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (dup2(output, STDOUT_FILENO) < 0 || dup2(nothing, STDIN_FILENO) < 0 ||
        dup2(nothing, STDERR_FILENO) < 0)
        return false;
    syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent;
}

static int reap(pid_t child, uint64_t deadline_ms)
{
    auto_close int pidfd = or_errno(syscall(SYS_pidfd_open, child, 0));
    struct pollfd end = {.fd = pidfd, .events = POLLIN};
    bool ended = pidfd >= 0 && TEMP_FAILURE_RETRY(poll(&end, 1, ms_until(deadline_ms))) > 0;
    int status = -1;
    kill(child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    if (!ended)
        return -ETIMEDOUT;
    return status == 0 ? 0 : -ECONNREFUSED;
}

int busctl_run(struct busctl_call *call, uint64_t deadline_ms)
{
    struct sockaddr_un bus = bus_address(geteuid());
    if (access(PROGRAM, X_OK) < 0 || !is_listening_nearby(&bus))
        return -ENOENT;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return negative_errno();
    auto_close int answer = ends[0];
    auto_close int output = ends[1];
    signal(SIGCHLD, SIG_DFL); /* so that its id stays ours until we have waited for it */
    pid_t parent = getpid();
    pid_t child = or_errno(fork());
    if (child == 0) {
        if (detach(output, parent))
            execute(call, &bus);
        _exit(EXIT_FAILURE);
    }
    int status = child < 0 ? child : reap(child, deadline_ms);
    ssize_t length = read(answer, call->answer, sizeof call->answer - 1);
    call->answer[length > 0 ? length : 0] = '\0';
    return status;
}
