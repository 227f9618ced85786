#include "sandbox/brief_io.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/time.h>

#include "base/scope.h"

enum {
    PATIENCE_US = 10000
};

static void interrupt(int number)
{
    (void)number;
}

/* It repeats, in case the first signal comes just before the call begins. */
static void start_timer(void)
{
    static bool prepared;
    if (!prepared) {
        sigset_t alarm;
        sigemptyset(&alarm);
        sigaddset(&alarm, SIGALRM);
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
        sigprocmask(SIG_UNBLOCK, &alarm, NULL);
        prepared = true;
    }
    setitimer(ITIMER_REAL, &(struct itimerval){{0, PATIENCE_US}, {0, PATIENCE_US}}, NULL);
}

static ssize_t stop_timer(ssize_t count)
{
    ssize_t outcome = count >= 0 ? count : errno == EINTR ? -EAGAIN : negative_errno();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    return outcome;
}

ssize_t brief_read(int fd, void *bytes, size_t length)
{
    start_timer();
    return stop_timer(read(fd, bytes, length));
}

ssize_t brief_write(int fd, const void *bytes, size_t length)
{
    start_timer();
    return stop_timer(write(fd, bytes, length));
}
