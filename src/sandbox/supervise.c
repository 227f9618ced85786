#include "sandbox/supervise.h"

#include <signal.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "jail/refusals.h"
#include "sandbox/suspend.h"

enum {
    GRACE_MS = 2000,
    DRAIN_AFTER_KILL_MS = 1000
};
enum {
    WATCHED_SIGNALS,
    WATCHED_CHANNEL,
    WATCHED_UPLINK,
    WATCHED_RELAY,
    WATCHED_COUNT = WATCHED_RELAY + RELAY_WATCHED
};

static bool cancels(int number)
{
    return number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM;
}

int supervise_take_signals(void)
{
    static const int handled[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                  SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(handled); i++) {
        struct sigaction action; /* What nohup or a shell has turned off stays off. */
        if (sigaction(handled[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, handled[i]);
    }
    int fd = or_errno(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
    /* Either of the last two would stop the supervisor, and with it the limits. */
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGTTIN);
    sigaddset(&set, SIGTTOU);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGCHLD, SIG_DFL);
    return fd;
}

void supervise_return_signals(int *signals, bool drop_pending)
{
    sigset_t set;
    sigemptyset(&set);
    for (int number = 1; number <= SIGTERM; number++)
        if (cancels(number))
            sigaddset(&set, number);
    struct signalfd_siginfo stale;
    while (drop_pending && read(*signals, &stale, sizeof stale) > 0)
        continue;
    close_fd(signals);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

static bool is_over(const struct supervision *self)
{
    return self->ending.exited || self->ending.ended_by || self->lost_init ||
           now_ms() >= self->grace_deadline_ms;
}

static void suspend_with_sandbox(struct supervision *self, bool whole_job)
{
    terminal_release(&self->relay->terminal);
    self->ending.ended_by = suspend(self->jail, self->watch, whole_job);
    terminal_pass_size(&self->relay->terminal);
}

/* The command gets the signal and a moment to tidy up. A second signal cuts that short. */
static void cancel(struct supervision *self, int number)
{
    if (self->ending.cancel_signal) {
        self->grace_deadline_ms = 0;
        return;
    }
    self->ending.cancel_signal = number;
    self->grace_deadline_ms = now_ms() + GRACE_MS;
    jail_tell(self->jail, MESSAGE_SIGNAL, self->command, number);
}

static int next_signal(const struct supervision *self)
{
    struct signalfd_siginfo info;
    return read(self->signals, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

static void handle_signal(struct supervision *self)
{
    int number = next_signal(self);
    if (cancels(number))
        cancel(self, number);
    else if (number == SIGWINCH)
        terminal_pass_size(&self->relay->terminal);
    else if (number == SIGTSTP)
        suspend_with_sandbox(self, false);
    else if (number)
        jail_tell(self->jail, MESSAGE_SIGNAL, self->command, number);
}

/* Only the user's own Ctrl-Z may stop the other processes of the caller's job. */
static void follow_stop(struct supervision *self)
{
    bool typed = self->relay->feed.saw_suspend_key;
    self->relay->feed.saw_suspend_key = false;
    if (self->relay->terminal.is_raw)
        suspend_with_sandbox(self, typed);
}

static void note_uncovered(struct supervision *self, size_t index)
{
    const struct mount *mount = index < self->plan->count ? self->plan->mounts[index] : NULL;
    if (mount && mount->is_mask)
        self->ending.uncovered = mount->inside;
    else if (mount)
        strings_addf(
            &self->result->notices,
            "%s was replaced outside the sandbox, and the command could write it from then "
            "on. Read it before anything runs it.",
            mount->inside);
}

static void handle_message(struct supervision *self)
{
    struct message message;
    auto_fds struct fds none = {0};
    if (channel_receive(self->jail->channel, &message, sizeof message, &none) < 0) {
        self->lost_init = true;
    } else if (message.kind == MESSAGE_EXITED) {
        self->watch->storage_peak = larger(self->watch->storage_peak, message.bytes_wanted);
        self->ending.exited = true;
        self->ending.wait_status = message.value;
    } else if (message.kind == MESSAGE_NOT_EXECUTED) {
        self->ending.exec_error = message.value;
    } else if (message.kind == MESSAGE_NOT_CONFINED) {
        self->ending.confinement_error = message.value;
    } else if (message.kind == MESSAGE_FAILED) {
        self->ending.exec_error = message.error.code;
        self->lost_init = true;
    } else if (message.kind == MESSAGE_UNCOVERED) {
        note_uncovered(self, (size_t)message.value);
    } else if (message.kind == MESSAGE_STOPPED) {
        follow_stop(self);
    } else if (message.kind == MESSAGE_REFUSED_CALL && refused_call_name(message.value)) {
        result_add_denial(self->result, (struct denial){"syscall", refused_call_name(message.value),
                                                        NULL, 1, NULL});
    }
}

/* Waits for something to do and moves the streams on. Returns false if it cannot wait. */
static bool wait_and_relay(struct supervision *self, struct pollfd *watched, int channel,
                           uint64_t deadline_ms)
{
    watched[WATCHED_SIGNALS] = (struct pollfd){.fd = self->signals, .events = POLLIN};
    watched[WATCHED_CHANNEL] = (struct pollfd){.fd = channel, .events = POLLIN};
    watched[WATCHED_UPLINK] = uplink_watch(self->uplink);
    int timeout = ms_until(deadline_ms);
    int wanted = relay_watch(self->relay, watched + WATCHED_RELAY);
    if (poll(watched, WATCHED_COUNT, wanted >= 0 && wanted < timeout ? wanted : timeout) < 0)
        return errno == EINTR;
    relay_advance(self->relay, watched + WATCHED_RELAY);
    return true;
}

void supervise_command(struct supervision *self)
{
    self->grace_deadline_ms = NEVER;
    while (!is_over(self)) {
        struct pollfd watched[WATCHED_COUNT];
        uint64_t due = smaller(watch_due_ms(self->watch), self->grace_deadline_ms);
        self->lost_init = !wait_and_relay(self, watched, self->jail->channel, due);
        if (watched[WATCHED_SIGNALS].revents)
            handle_signal(self);
        if (watched[WATCHED_UPLINK].revents)
            uplink_advance(self->uplink);
        if (watched[WATCHED_CHANNEL].revents && !is_over(self))
            handle_message(self);
        if (!is_over(self))
            self->ending.ended_by = watch_check(self->watch);
    }
}

void supervise_drain(struct supervision *self)
{
    relay_finish(self->relay);
    /* A reader such as a pager may take its time, unless the run was cut short anyway. */
    bool natural = self->ending.exited && !self->ending.cancel_signal;
    uint64_t deadline = natural ? NEVER : now_ms() + DRAIN_AFTER_KILL_MS;
    while (relay_has_output(self->relay) && now_ms() < deadline) {
        struct pollfd watched[WATCHED_COUNT];
        if (!wait_and_relay(self, watched, -1, deadline))
            return;
        int number = watched[WATCHED_SIGNALS].revents ? next_signal(self) : 0;
        if (cancels(number)) {
            self->ending.cancel_signal = number;
            return;
        }
    }
}
