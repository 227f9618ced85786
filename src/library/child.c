#include "library/child.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "library/descriptors.h"

enum {
    STOP_PATIENCE_MS = 10000, /* from SIGTERM to SIGKILL */
    COMPLAINTS_MAX_BYTES = 4096,
    CHUNK_BYTES = 65536,
};

struct stream {
    int fd;
    struct buffer *kept;
    size_t max_bytes;
    int status; /* why not all of it was kept */
};

struct child {
    int pidfd; /* negative if it had ended before one could be opened */
    struct stream output;
    struct stream complaints;
    bool is_stopping;
    uint64_t kill_at_ms;
};

/* These steps return a positive errno, as posix_spawn does. */
static int plan_files(posix_spawn_file_actions_t *actions, const int *fds, const char *folder)
{
    int code = 0;
    for (int fd = 0; code == 0 && fd < FIRST_PRIVATE_FD; fd++)
        if (fds[fd] >= 0)
            code = posix_spawn_file_actions_adddup2(actions, fds[fd], fd);
    if (code == 0)
        code = posix_spawn_file_actions_addclosefrom_np(
            actions, fds[POLICY_FD] >= 0 ? FIRST_PRIVATE_FD : POLICY_FD);
    if (code == 0 && folder)
        code = posix_spawn_file_actions_addchdir_np(actions, folder);
    return code;
}

/* What the caller blocks or ignores would be inherited. SIGHUP is left to it, for nohup. */
static void plan_signals(posix_spawnattr_t *attributes)
{
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGTERM);
    posix_spawnattr_setsigdefault(attributes, &signals);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
}

static int spawn(pid_t *pid, const struct child_request *request, const int *fds)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions); /* in glibc, neither can fail */
    posix_spawnattr_init(&attributes);
    plan_signals(&attributes);
    int code = plan_files(&actions, fds, request->folder);
    if (code == 0)
        code = posix_spawn(pid, request->arguments[0], &actions, &attributes, request->arguments,
                           request->environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -code;
}

/* Once someone else has reaped the child, its number can be another process's. A pidfd cannot. */
static int take_hold(struct child *child, pid_t pid)
{
    auto_close int pidfd = descriptor_lift((int)syscall(SYS_pidfd_open, pid, 0));
    siginfo_t info;
    if (pidfd == -ESRCH || waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0)
        return 0;
    if (pidfd < 0) {
        kill(pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
        return pidfd;
    }
    child->pidfd = move_fd(&pidfd);
    return 0;
}

static int open_streams(struct child *child, const struct child_request *request, int *fds)
{
    fds[STDIN_FILENO] = descriptor_of_bytes(request->input, request->input_bytes);
    if (fds[STDIN_FILENO] < 0)
        return fds[STDIN_FILENO];
    if (request->policy) {
        fds[POLICY_FD] = descriptor_of_bytes(request->policy, strlen(request->policy));
        if (fds[POLICY_FD] < 0)
            return fds[POLICY_FD];
    }
    int status = descriptor_pipe(&child->output.fd, &fds[STDOUT_FILENO]);
    return status < 0 ? status : descriptor_pipe(&child->complaints.fd, &fds[STDERR_FILENO]);
}

static int start(struct child *child, const struct child_request *request)
{
    int fds[FIRST_PRIVATE_FD] = {-1, -1, -1, -1}; /* by the number that each has in the child */
    pid_t pid = 0;
    int status = open_streams(child, request, fds);
    if (status == 0)
        status = spawn(&pid, request, fds);
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        close_fd(&fds[i]);
    return status < 0 ? status : take_hold(child, pid);
}

/* Returns whether there was anything. Past the bound it reads on, so that the child can end. */
static bool read_chunk(struct stream *stream)
{
    if (stream->fd < 0)
        return false;
    char *room = buffer_room(stream->kept, CHUNK_BYTES);
    ssize_t length = room ? TEMP_FAILURE_RETRY(read(stream->fd, room, CHUNK_BYTES)) : -1;
    if (length > 0) {
        size_t allowed = stream->max_bytes - stream->kept->length;
        buffer_extend(stream->kept, smaller((size_t)length, allowed));
        if ((size_t)length > allowed)
            stream->status = -EFBIG;
    } else if (!room || length == 0 || errno != EAGAIN) {
        if (length < 0)
            stream->status = room ? negative_errno() : -ENOMEM;
        close_fd(&stream->fd);
    }
    return length > 0;
}

static void send_signal(const struct child *child, int number)
{
    syscall(SYS_pidfd_send_signal, child->pidfd, number, NULL, 0);
}

static void stop(struct child *child)
{
    if (!child->is_stopping) {
        send_signal(child, SIGTERM);
        child->is_stopping = true;
        child->kill_at_ms = now_ms() + STOP_PATIENCE_MS;
    } else if (now_ms() >= child->kill_at_ms) {
        send_signal(child, SIGKILL);
        child->kill_at_ms = NEVER;
    }
}

/* Waits for the exit and not for the pipes' end: a fork by another thread can hold those open. */
static int attend(struct child *child, int cancel_fd, bool *cancelled)
{
    for (bool has_ended = child->pidfd < 0; !has_ended;) {
        struct pollfd events[] = {
            {.fd = child->pidfd, .events = POLLIN},
            {.fd = *cancelled ? -1 : cancel_fd, .events = POLLIN},
            {.fd = child->output.fd, .events = POLLIN},
            {.fd = child->complaints.fd, .events = POLLIN},
        };
        if (poll(events, COUNT_OF(events), ms_until(child->kill_at_ms)) < 0 && errno != EINTR) {
            int status = negative_errno();
            send_signal(child, SIGKILL);
            return status;
        }
        read_chunk(&child->output);
        read_chunk(&child->complaints);
        has_ended = events[0].revents != 0;
        *cancelled |= !has_ended && events[1].revents != 0;
        if (*cancelled || child->output.status < 0)
            stop(child);
    }
    while (child->output.status == 0 && read_chunk(&child->output))
        continue;
    read_chunk(&child->complaints);
    return child->output.status;
}

static int reap(const struct child *child)
{
    siginfo_t info;
    if (child->pidfd < 0 ||
        TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)child->pidfd, &info, WEXITED)) < 0)
        return EXIT_UNKNOWN;
    return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

int child_run(const struct child_request *request, struct child_outcome *outcome,
              struct error *error)
{
    struct child child = {
        .pidfd = -1,
        .output = {-1, &outcome->output, request->max_output_bytes, 0},
        .complaints = {-1, &outcome->complaints, COMPLAINTS_MAX_BYTES, 0},
        .kill_at_ms = NEVER,
    };
    int status = start(&child, request);
    if (status < 0)
        fail(error, -status, "cannot start %.400s%s%.400s", request->arguments[0],
             request->folder ? " in " : "", request->folder ? request->folder : "");
    else if ((status = attend(&child, request->cancel_fd, &outcome->cancelled)) < 0)
        fail(error, -status, "cannot take holdfast's output");
    outcome->exit_code = reap(&child);
    close_fd(&child.pidfd);
    close_fd(&child.output.fd);
    close_fd(&child.complaints.fd);
    return status;
}
