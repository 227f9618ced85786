#include "host/output.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/clock.h"

enum {
    OUTPUT_BYTES_MAX = 1 << 20,
};

static int spawn(pid_t *pid, char *const *arguments, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int code = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    for (int fd = STDIN_FILENO; code == 0 && fd <= STDERR_FILENO; fd += 2)
        code = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    if (code == 0)
        code = posix_spawn(pid, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return -code;
}

static int read_in_time(int fd, struct buffer *out)
{
    for (uint64_t deadline_ms = now_ms() + OUTPUT_PATIENCE_MS; out->length < OUTPUT_BYTES_MAX;) {
        char bytes[4096];
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, ms_until(deadline_ms)) <= 0)
            return -ETIMEDOUT;
        ssize_t length = read(fd, bytes, sizeof bytes);
        if (length <= 0)
            return or_errno(length);
        buffer_append(out, bytes, (size_t)length);
    }
    return -EFBIG;
}

int output_of(char *const *arguments, struct buffer *out)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return negative_errno();
    auto_close int reader = ends[0];
    pid_t pid = 0;
    signal(SIGCHLD, SIG_DFL);
    int status = spawn(&pid, arguments, ends[1]);
    close(ends[1]);
    if (status < 0)
        return status;
    status = read_in_time(reader, out);
    if (status < 0)
        kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return status;
}
