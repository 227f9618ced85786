/* The warden's loop. */
#include "named/warden.h"

#include <string.h>

#include "base/clock.h"
#include "sandbox/record.h"

enum {
    WATCHED_SIGNALS,
    WATCHED_OWNER,
    WATCHED_INIT,
    WATCHED_UPLINK,
    WATCHED_LISTENER,
    WATCHED_TASKS,
    WATCHED_MAX = WATCHED_TASKS + TASKS_MAX + LINGERING_MAX,
};

static size_t count_in(const struct warden *warden, enum phase first, enum phase last)
{
    size_t count = 0;
    for (size_t i = 0; i < warden->task_count; i++)
        count += warden->tasks[i]->phase >= first && warden->tasks[i]->phase <= last;
    return count;
}

bool warden_is_quiet(struct warden *warden)
{
    struct census *census = &warden->watch.census;
    return count_in(warden, PHASE_PAUSING, PHASE_ENDED) == 0 && census_take(census) == 0 &&
           census->count <= 1;
}

static void note_pause(struct warden *warden)
{
    for (size_t i = 0; i < warden->task_count; i++) {
        struct task *task = warden->tasks[i];
        if (task->phase != PHASE_PAUSING)
            continue;
        task->phase = PHASE_PAUSED;
        warden_answer(task, (struct answer){.kind = ANSWER_DONE, .value = true}, NULL);
    }
}

/* The time of a pause is not the commands'. */
static void follow_pause(struct warden *warden)
{
    bool is_wanted = count_in(warden, PHASE_PAUSING, PHASE_PAUSED) > 0;
    if (is_wanted == warden->is_paused)
        return;
    uint64_t length_ms = now_ms() - warden->pause_changed_ms;
    warden->is_paused = is_wanted;
    warden->pause_changed_ms += length_ms;
    if (is_wanted)
        return;
    jail_tell(&warden->sandbox.jail, MESSAGE_RESUME, 0, 0);
    for (size_t i = 0; i < warden->task_count; i++)
        if (warden->tasks[i]->due_ms != NEVER)
            warden->tasks[i]->due_ms += length_ms;
}

static void take_message(struct warden *warden)
{
    struct message message;
    auto_fds struct fds fds = {0};
    int status = channel_receive(warden->sandbox.jail.channel, &message, sizeof message, &fds);
    if (status < 0) {
        warden->must_stop = warden->has_lost_init = true;
        return;
    }
    if (message.kind == MESSAGE_PAUSE)
        note_pause(warden);
    bool is_end = message.kind == MESSAGE_EXITED || message.kind == MESSAGE_FAILED;
    for (size_t i = 0; is_end && i < LANGUAGE_COUNT; i++)
        if (warden->interpreters[i].process == message.command)
            interpreter_forget(warden, &warden->interpreters[i]);
    if (warden->running_count == 0 && message.command == 0)
        ending_note(&(struct ending){0}, &warden->background, &warden->sandbox.view.plan, &message);
    for (size_t i = 0; i < warden->task_count; i++) {
        struct task *task = warden->tasks[i];
        if (task->phase == PHASE_RUNNING &&
            (message.command == 0 || message.command == task->process))
            task_note(warden, task, &message, &fds);
    }
}

/* What happened between commands goes on record, and the next command's caller is told. */
static void settle_background(struct warden *warden, struct result *next)
{
    struct result *background = &warden->background;
    record_background(&warden->sandbox.state, background, &(struct error){0});
    for (size_t i = 0; next && i < background->notices.count; i++)
        strings_add(&next->notices, background->notices.items[i]);
    result_free(background);
    *background = (struct result){0};
    memcpy(background->id, warden->named->id, sizeof background->id);
}

static void begin_waiting_tasks(struct warden *warden)
{
    for (size_t i = 0; i < warden->task_count && !warden->is_paused && !warden->must_stop; i++) {
        struct task *task = warden->tasks[i];
        if (task->phase != PHASE_WAITING || warden->running_count == RUNNING_MAX ||
            (task->interpreter && task->interpreter->task))
            continue;
        settle_background(warden, &task->result);
        task_begin(warden, task);
    }
}

static void drop_finished_tasks(struct warden *warden)
{
    size_t kept = 0;
    for (size_t i = 0; i < warden->task_count; i++) {
        warden->active_ms = now_ms();
        if (warden->tasks[i]->phase == PHASE_DONE)
            task_free(warden->tasks[i]);
        else
            warden->tasks[kept++] = warden->tasks[i];
    }
    warden->task_count = kept;
}

static uint64_t idle_due_ms(const struct warden *warden)
{
    uint64_t idle_ms = warden->named->idle_ms;
    return warden->task_count > 0 || idle_ms == UNLIMITED ? NEVER : warden->active_ms + idle_ms;
}

static uint64_t next_due_ms(const struct warden *warden)
{
    uint64_t due = idle_due_ms(warden);
    if (warden->has_processes)
        due = smaller(due, watch_due_ms(&warden->watch));
    if (warden->linger.rest_until_ms > now_ms())
        due = smaller(due, warden->linger.rest_until_ms);
    for (size_t i = 0; !warden->is_paused && i < warden->task_count; i++)
        if (warden->tasks[i]->phase == PHASE_RUNNING)
            due = smaller(due, warden->tasks[i]->due_ms);
    return due;
}

static void serve_once(struct warden *warden)
{
    struct sandbox *sandbox = &warden->sandbox;
    size_t count = warden->task_count;
    struct pollfd watched[WATCHED_MAX];
    watched[WATCHED_SIGNALS] = (struct pollfd){sandbox->signals, POLLIN, 0};
    watched[WATCHED_OWNER] = (struct pollfd){warden->owner, POLLIN, 0};
    watched[WATCHED_INIT] = (struct pollfd){sandbox->jail.channel, POLLIN, 0};
    watched[WATCHED_UPLINK] = uplink_watch(&sandbox->uplink);
    watched[WATCHED_LISTENER] =
        (struct pollfd){count < TASKS_MAX ? warden->listener : -1, POLLIN, 0};
    for (size_t i = 0; i < count; i++)
        watched[WATCHED_TASKS + i] = (struct pollfd){warden->tasks[i]->caller, POLLIN, 0};
    struct pollfd *lingering = watched + WATCHED_TASKS + count;
    uint64_t due_ms = next_due_ms(warden);
    size_t lingering_count = linger_watch(&warden->linger, lingering);
    if (poll(watched, WATCHED_TASKS + count + lingering_count, ms_until(due_ms)) < 0) {
        warden->must_stop = errno != EINTR;
        return;
    }
    linger_advance(&warden->linger, lingering, lingering_count);
    if (watched[WATCHED_SIGNALS].revents)
        warden->must_stop |= supervise_cancels(supervise_next_signal(sandbox->signals));
    if (watched[WATCHED_OWNER].revents)
        warden->must_stop = warden->is_disowned = true;
    if (watched[WATCHED_UPLINK].revents)
        uplink_advance(&sandbox->uplink);
    if (watched[WATCHED_INIT].revents)
        take_message(warden);
    for (size_t i = 0; i < count; i++)
        if (watched[WATCHED_TASKS + i].revents && warden->tasks[i]->phase != PHASE_DONE)
            warden_take_call(warden, warden->tasks[i]);
    if (watched[WATCHED_LISTENER].revents && !warden->must_stop)
        warden_accept(warden);
}

/* Those that have not begun are hung up on, and their callers try again. */
static void end_tasks(struct warden *warden)
{
    for (size_t i = 0; i < LANGUAGE_COUNT; i++)
        if (warden->interpreters[i].process)
            interpreter_forget(warden, &warden->interpreters[i]);
    for (size_t i = 0; i < warden->task_count; i++) {
        struct task *task = warden->tasks[i];
        if (task->phase == PHASE_RUNNING) {
            task->ending.was_stopped = !warden->has_lost_init;
            task_end(warden, task);
        }
        if (task->phase == PHASE_ENDED)
            task_close(warden, task, &(struct testimony){0});
        task->phase = PHASE_DONE;
    }
    drop_finished_tasks(warden);
}

void warden_serve(struct warden *warden)
{
    settle_background(warden, NULL);
    warden->active_ms = now_ms();
    while (!warden->must_stop && now_ms() < idle_due_ms(warden)) {
        serve_once(warden);
        follow_pause(warden);
        warden_check_limits(warden);
        begin_waiting_tasks(warden);
        drop_finished_tasks(warden);
    }
    close_fd(&warden->listener);
    if (!warden->owes_notice && !warden->has_lost_init && warden_is_quiet(warden))
        warden->has_marked_life = ftruncate(warden->life, 0) < 0;
    jail_end(&warden->sandbox.jail);
    uplink_finish(&warden->sandbox.uplink, false);
    end_tasks(warden);
    settle_background(warden, NULL);
    linger_drop(&warden->linger, 0);
    census_free(&warden->watch.census);
}
