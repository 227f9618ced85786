#include "cli/pager.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/scope.h"

#define DEFAULT_PAGER "if command -v less >/dev/null; then exec less; else exec cat; fi"

static _Noreturn void become_pager(int input, const char *command)
{
    setenv("LESS", "FRX", 0); /* Leave at once if it fits, and show colours. */
    /* Not in the project: "." on the PATH must not find what a sandbox put there. */
    if (dup2(input, STDIN_FILENO) >= 0 && chdir("/") == 0)
        execl("/bin/sh", "sh", "-c", command, NULL);
    _exit(EXIT_FAILURE);
}

pid_t pager_start(void)
{
    const char *command = getenv("HOLDFAST_PAGER");
    command = command ? command : getenv("PAGER");
    int ends[2];
    if (!isatty(STDOUT_FILENO) || (command && !command[0]) || pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    auto_close int reader = ends[0];
    auto_close int writer = ends[1];
    pid_t pager = fork();
    if (pager == 0)
        become_pager(reader, command ? command : DEFAULT_PAGER);
    if (pager > 0) {
        /* The pager has the terminal now, and holdfast must not leave before it. */
        signal(SIGPIPE, SIG_IGN);
        signal(SIGINT, SIG_IGN);
        dup2(writer, STDOUT_FILENO);
    }
    return pager;
}

void pager_finish(pid_t pager)
{
    if (pager <= 0)
        return;
    close(STDOUT_FILENO);
    TEMP_FAILURE_RETRY(waitpid(pager, NULL, 0));
}
