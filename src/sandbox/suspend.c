#include "sandbox/suspend.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"

/* A process can have a timer wake it from a stop, so the limits need watching all the while. */
static _Noreturn void stand_guard(struct jail *jail, struct watch *watch, pid_t supervisor,
                                  int report)
{
    close_fd(&jail->channel);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != supervisor)
        _exit(EXIT_FAILURE);
    uint64_t kills_before = watch->hits[LIMIT_MEMORY];
    enum limit limit = LIMIT_NONE;
    while (limit == LIMIT_NONE) {
        poll(NULL, 0, ms_until(watch_due_ms(watch)));
        limit = watch_check(watch);
        if (watch->hits[LIMIT_MEMORY] > kills_before)
            limit = LIMIT_MEMORY;
    }
    write_all(report, &limit, sizeof limit);
    jail_kill(jail);
    for (;;) { /* until the supervisor, which may not have stopped yet, is awake to end this */
        kill(supervisor, SIGCONT);
        poll(NULL, 0, 10);
    }
}

void suspend_self(bool whole_job)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    kill(whole_job ? 0 : getpid(), SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
}

enum limit suspend(struct jail *jail, struct watch *watch, bool whole_job)
{
    int ends[2] = {-1, -1};
    pid_t supervisor = getpid();
    pid_t guard = pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0 ? -1 : fork();
    auto_close int reader = ends[0];
    auto_close int writer = ends[1];
    if (guard == 0)
        stand_guard(jail, watch, supervisor, writer);
    enum limit limit = LIMIT_NONE;
    if (guard > 0) {
        jail_tell(jail, MESSAGE_PAUSE, 0, 0);
        suspend_self(whole_job);
        kill(guard, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(guard, NULL, 0));
        if (read(reader, &limit, sizeof limit) == sizeof limit)
            watch->hits[limit]++;
    }
    jail_tell(jail, MESSAGE_RESUME, 0, 0);
    return limit;
}
