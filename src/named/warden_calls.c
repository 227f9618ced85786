/* What the warden does with each call of protocol.h. */
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/sockets.h"
#include "base/text.h"
#include "named/named.h"
#include "named/stored_policy.h"
#include "named/warden.h"

enum {
    ERRAND_TIMEOUT_MS_MIN = 60000,
    PAUSE_PATIENCE_MS = 30000,
};

bool warden_answer(struct task *task, struct answer answer, const struct fds *fds)
{
    /* The socket never blocks. A caller that cannot be told is found gone at the next poll. */
    bool is_sent =
        task->caller >= 0 && channel_send(task->caller, &answer, sizeof answer, fds) == 0;
    if (task->caller >= 0 && !is_sent)
        shutdown(task->caller, SHUT_RDWR);
    return is_sent;
}

/* The state folder keeps others out already. This also keeps root's callers to root's sandboxes. */
void warden_accept(struct warden *warden)
{
    auto_close int fd = socket_accept(warden->listener, SOCK_NONBLOCK);
    struct ucred peer;
    warden->must_stop |= fd < 0 && fd != -EAGAIN && fd != -ECONNABORTED && warden->task_count == 0;
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 ||
        peer.uid != geteuid())
        return;
    struct task *task = calloc(1, sizeof *task);
    if (!task)
        return;
    task->caller = move_fd(&fd);
    warden->tasks[warden->task_count++] = task;
    warden_take_call(warden, task);
}

static int read_words(struct task *task, int file)
{
    auto_buffer struct buffer text = {0};
    int status = read_all(file, &text, RECORD_BYTES_MAX);
    for (size_t at = 0; status == 0 && at < text.length; at += strlen(text.data + at) + 1) {
        enum word_key key = (enum word_key)text.data[at];
        const char *word = text.data + at + (key != 0);
        char **single = key == WORD_FOLDER    ? &task->folder
                        : key == WORD_TASK_ID ? &task->task_id
                                              : NULL;
        if (!single)
            status = strings_add(key == WORD_VARIABLE ? &task->variables : &task->arguments, word);
        else if (!*single && !(*single = strdup(word)))
            status = -ENOMEM;
    }
    return status == 0 && task->arguments.count == 0 ? -EPROTO : status;
}

static int choose_timeout(const struct warden *warden, struct task *task, uint64_t asked_ms,
                          struct error *error)
{
    const struct policy *policy = &warden->named->policy;
    uint64_t *timeout_ms = &task->resources.timeout_ms;
    bool is_at_terminal = task->start.streams[STDIN_FILENO] == STREAM_TERMINAL &&
                          task->start.streams[STDOUT_FILENO] == STREAM_TERMINAL;
    if (is_at_terminal && policy_waives_timeout(policy))
        *timeout_ms = UNLIMITED;
    if (task->start.is_errand)
        *timeout_ms = larger(*timeout_ms, ERRAND_TIMEOUT_MS_MIN);
    if (task->is_held)
        asked_ms = smaller(asked_ms, *timeout_ms);
    if (asked_ms > *timeout_ms)
        return refuse(
            error,
            "the sandbox allows a command %s. Raise that with `holdfast grant %s --timeout TIME`",
            phrase_milliseconds(*timeout_ms).text, warden->named->name);
    *timeout_ms = asked_ms ? asked_ms : *timeout_ms;
    return 0;
}

static void take_command(struct warden *warden, struct task *task, const struct call *call,
                         const struct fds *fds)
{
    result_init(&task->result);
    memcpy(task->result.id, warden->named->id, sizeof task->result.id);
    result_note_risk(&task->result, &warden->named->policy,
                     risk_of_lasting(&warden->named->policy));
    task->result.command = ++warden->numbers_given;
    task->start = call->command.start;
    task->resources = warden->named->policy.resources;
    task->is_held = call->command.is_held;
    if (call->kind == CALL_CELL)
        task->interpreter = contexts_find(warden, call->command.context);
    task->phase = PHASE_WAITING;
    struct error error;
    int status = fds->count == 1 ? read_words(task, fds->items[0]) : -EPROTO;
    status = status < 0 ? fail(&error, -status, "cannot read the command's arguments")
                        : choose_timeout(warden, task, call->command.timeout_ms, &error);
    if (status == 0 && call->kind == CALL_CELL && !task->interpreter)
        status = refuse_missing_context(&error);
    if (status == 0 && warden->running_count >= RUNNING_MAX && !task->is_held)
        status = refuse(
            &error,
            "the sandbox is running %d commands, which is all that it may. Wait for one to end",
            RUNNING_MAX);
    if (status < 0)
        task_refuse(warden, task, &error);
}

/* Returns 1 if the running sandbox could take it. */
static int widen(struct warden *warden, const struct fds *fds, struct error *error)
{
    json_auto_t *stored = json_parse_sent(fds);
    __attribute__((cleanup(policy_free))) struct policy wider;
    if (stored_policy_load(&wider, stored, error) < 0)
        return -error->code;
    struct policy old = warden->named->policy;
    struct uplink *uplink = &warden->sandbox.uplink;
    bool is_same = wider.network.mode == old.network.mode &&
                   wider.network.allow.count == old.network.allow.count &&
                   wider.network.private_ranges.count == old.network.private_ranges.count &&
                   wider.packages.allow.count == old.packages.allow.count &&
                   wider.packages.ignored_advisories.count == old.packages.ignored_advisories.count;
    struct network_policy network = uplink_network(uplink, &wider.network);
    if (!is_same && !uplink_can_widen(uplink, &wider))
        return 0;
    if (!is_same && (uplink_widen(uplink, &wider, error) < 0 ||
                     (warden->sandbox.vm && vm_widen(&warden->sandbox.jail, &network, error) < 0)))
        return -error->code;
    warden->named->policy = wider;
    wider = old;
    return 1;
}

static struct load measure(struct warden *warden)
{
    struct census *census = &warden->watch.census;
    warden_check_disk(warden);
    struct load load = {.storage_bytes = warden->watch.storage.used};
    const struct usage *guest = warden->watch.guest;
    if (guest) {
        load.cpu_ms = guest->cpu_ms < 0 ? 0 : (uint64_t)guest->cpu_ms;
        load.memory_bytes = guest->memory_bytes < 0 ? 0 : (uint64_t)guest->memory_bytes;
    }
    if (guest || census_take(census) < 0)
        return load;
    int64_t counted_ms = cgroup_cpu_ms(&warden->sandbox.jail.cgroup);
    load.cpu_ms = counted_ms < 0 ? census->cpu_ms : (uint64_t)counted_ms;
    for (size_t i = 0; i < census->count; i++) {
        load.memory_bytes += census->members[i].private_bytes;
        load.shared_bytes += census->members[i].shared_bytes;
    }
    return load;
}

static void take_first_call(struct warden *warden, struct task *task, const struct call *call,
                            const struct fds *fds)
{
    if (call->kind == CALL_COMMAND || call->kind == CALL_CELL) {
        take_command(warden, task, call, fds);
        return;
    }
    if (call->kind == CALL_CONTEXT) {
        contexts_answer(warden, task, &call->context);
        return;
    }
    if (call->kind == CALL_PAUSE || call->kind == CALL_FREEZE) {
        warden->is_frozen |= call->kind == CALL_FREEZE;
        task->phase = PHASE_PAUSING;
        /* Init shares the sandbox's CPU, and can be starved. A guest is timed by its bridge. */
        task->due_ms = warden->sandbox.vm ? NEVER : now_ms() + PAUSE_PATIENCE_MS;
        jail_tell(&warden->sandbox.jail, MESSAGE_PAUSE, 0, 0);
        return;
    }
    struct answer answer = {.kind = ANSWER_DONE};
    if (call->kind == CALL_THAW)
        warden->is_frozen = false;
    else if (call->kind == CALL_MEASURE)
        answer.load = measure(warden);
    else if (call->kind == CALL_STOP_IF_QUIET)
        warden->must_stop |= answer.value = warden_is_quiet(warden);
    else if (call->kind != CALL_WIDEN || (answer.value = widen(warden, fds, &answer.error)) < 0)
        answer.kind = ANSWER_FAILED;
    warden_answer(task, answer, NULL);
    task->phase = PHASE_DONE;
}

static void take_later_call(struct warden *warden, struct task *task, const struct call *call)
{
    if (call->kind == CALL_SIGNAL) {
        task->is_stopped &= call->value != SIGCONT;
        jail_tell(&warden->sandbox.jail, MESSAGE_SIGNAL, task->process, call->value);
    } else if (call->kind == CALL_CANCEL) {
        bool is_final = task->ending.cancel_signal || call->value == SIGKILL;
        task_press(warden, task, is_final ? PRESSURE_ORDERED : PRESSURE_ASKED, call->value);
        task->ending.cancel_signal = call->value;
    } else if (call->kind == CALL_ANSWERED && task->interpreter) {
        task->ending.exited = true;
        task->ending.wait_status =
            task->pressure ? W_EXITCODE(0, SIGINT) : W_EXITCODE(call->value, 0);
        task_end(warden, task);
    }
}

static void close_task(struct warden *warden, struct task *task, struct call *call,
                       struct fds *open)
{
    while (open->count > 0)
        linger_add(&warden->linger, open->items[--open->count], 0);
    call->testimony.last_words[LAST_WORDS_BYTES - 1] = '\0';
    if (!task->ending.cancel_signal)
        task->ending.cancel_signal = call->value;
    task_close(warden, task, &call->testimony);
}

static void lose_caller(struct warden *warden, struct task *task)
{
    close_fd(&task->caller);
    if (task->phase == PHASE_RUNNING) {
        task->ending.cancel_signal = SIGKILL;
        task_press(warden, task, PRESSURE_ORDERED, 0);
    } else if (task->phase == PHASE_ENDED) {
        task_close(warden, task, &(struct testimony){0});
    } else {
        task->phase = PHASE_DONE;
    }
}

static void cancel_before_start(struct warden *warden, struct task *task, int number)
{
    task->ending.cancel_signal = number;
    task->result.isolation = warden->named->policy.isolation;
    task_close(warden, task, &(struct testimony){0});
}

void warden_take_call(struct warden *warden, struct task *task)
{
    struct call call;
    auto_fds struct fds fds = {0};
    int status = channel_receive(task->caller, &call, sizeof call, &fds);
    if (status == -EAGAIN)
        return;
    if (status < 0 || strncmp(call.release, HOLDFAST_VERSION, sizeof call.release) != 0)
        lose_caller(warden, task);
    else if (task->phase == PHASE_NEW)
        take_first_call(warden, task, &call, &fds);
    else if (task->phase == PHASE_WAITING && call.kind == CALL_CANCEL)
        cancel_before_start(warden, task, call.value);
    else if (task->phase == PHASE_RUNNING)
        take_later_call(warden, task, &call);
    else if (task->phase == PHASE_ENDED && call.kind == CALL_CLOSE)
        close_task(warden, task, &call, &fds);
}
