#include "sandbox/verdict.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/tree.h"
#include "sandbox/hints.h"
#include "sandbox/installs.h"
#include "sandbox/symptoms.h"
#include "sandbox/trace.h"
#include "sandbox/traffic.h"

static const struct {
    enum status status;
    const char *name;
    const char *flag;
    enum symptom symptom; /* of a refusal that the kernel does not count */
} limits[LIMIT_COUNT] = {
    [LIMIT_TIME] = {STATUS_TIMEOUT, "time", "--timeout", SYMPTOM_NONE},
    [LIMIT_CPU_TIME] = {STATUS_CPU_LIMIT, "cpu_time", "--cpu-time", SYMPTOM_NONE},
    [LIMIT_MEMORY] = {STATUS_MEMORY_LIMIT, "memory", "--memory", SYMPTOM_NONE},
    [LIMIT_STORAGE] = {STATUS_STORAGE_LIMIT, "storage", "--storage", SYMPTOM_NO_SPACE},
    [LIMIT_PROCESSES] = {STATUS_PROCESS_LIMIT, "processes", "--processes", SYMPTOM_NO_PROCESS},
};

static void describe_excess(enum limit limit, const struct resources *resources, struct buffer *out)
{
    if (limit == LIMIT_TIME)
        buffer_printf(out, "ran for more than %s", phrase_milliseconds(resources->timeout_ms).text);
    else if (limit == LIMIT_CPU_TIME)
        buffer_printf(out, "needed more than %s of CPU time",
                      phrase_milliseconds(resources->cpu_ms).text);
    else if (limit == LIMIT_MEMORY)
        buffer_printf(out, "needed more than %s", phrase_bytes(resources->memory_bytes).text);
    else if (limit == LIMIT_STORAGE)
        buffer_printf(out, "needed more than %s of storage",
                      phrase_bytes(resources->storage_bytes).text);
    else
        buffer_printf(out, "needed more than %" PRIu64 " processes and threads",
                      resources->processes);
    buffer_printf(out, ". Raise it with %s.", limits[limit].flag);
}

static bool succeeded(const struct ending *ending)
{
    return ending->exited && ending->wait_status == 0;
}

/* The command's own words count only when sampling bears them out. */
static uint64_t times_hit(const struct evidence *self, enum limit limit)
{
    if (self->watch->hits[limit] > 0)
        return self->watch->hits[limit];
    return !succeeded(&self->ending) && limits[limit].symptom != SYMPTOM_NONE &&
           watch_came_near(self->watch, limit) &&
           symptom_shows(limits[limit].symptom, self->testimony->last_words);
}

/* Blames the first limit that was hit if the command did not succeed, and lists the others. */
static enum limit judge_limits(const struct evidence *self)
{
    struct result *result = self->result;
    bool needs_blame = !succeeded(&self->ending) && !self->ending.cancel_signal;
    enum limit blamed = self->ending.ended_by;
    for (enum limit limit = LIMIT_TIME; limit < LIMIT_COUNT; limit++) {
        uint64_t count = times_hit(self, limit);
        if (count == 0)
            continue;
        auto_buffer struct buffer excess = {0};
        describe_excess(limit, self->watch->resources, &excess);
        if (needs_blame && blamed == LIMIT_NONE)
            blamed = limit;
        if (limit == blamed && limit == LIMIT_MEMORY && self->watch->has_lost_count) {
            result_set(result, STATUS_CRASHED, CAUSE_SANDBOX,
                       "The sandbox's processes could not be measured, so they were ended.");
        } else if (limit == blamed) {
            result->limit = limits[limit].name;
            result_set(result, limits[limit].status, CAUSE_LIMIT, "The command %s",
                       buffer_text(&excess));
        } else {
            result_add_denial(result, (struct denial){"limit", limits[limit].name,
                                                      limits[limit].flag, count, NULL});
            strings_addf(&result->notices, "At one point the command %s", buffer_text(&excess));
        }
    }
    if (!times_hit(self, LIMIT_PROCESSES) && watch_saw_process_ceiling(self->watch)) {
        result_add_denial(result, (struct denial){"limit", "processes", "--processes", 1, NULL});
        strings_add(&result->notices, "At one point the command had all the processes and threads "
                                      "that it may have. Raise that with --processes.");
    }
    return blamed;
}

static void judge_exec_error(struct result *result, int code, const char *program)
{
    result->exit_code = code == ENOENT || code == ELIBACC ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
    result->own_exit_code = result->exit_code;
    bool is_shell_line = program[strcspn(program, " /")] == ' ';
    if (code == ENOENT && is_shell_line)
        result_set(result, STATUS_FAILED, CAUSE_DEPENDENCY,
                   "%s: not found, since no shell split it into words. Give each word as an "
                   "argument, or put sh -c before it.",
                   program);
    else if (code == ENOENT && result->image[0])
        result_set(result, STATUS_FAILED, CAUSE_DEPENDENCY,
                   "%s: not found in the image. Choose one that has it, or run on the host's "
                   "system with --image none.",
                   program);
    else if (code == ENOENT)
        result_set(result, STATUS_FAILED, CAUSE_DEPENDENCY,
                   "%s: not found in the sandbox. If it is installed, put its folder on PATH or "
                   "grant it with --read.",
                   program);
    else if (code == ELIBACC)
        result_set(result, STATUS_FAILED, CAUSE_DEPENDENCY,
                   "%s: its interpreter was not found in the sandbox. Check its first line, also "
                   "for a Windows line ending, or grant the interpreter with --read.",
                   program);
    else if (code == EACCES && result_has_denial(result, "exec"))
        result_set(result, STATUS_FAILED, CAUSE_PERMISSION_DENIED, "%s: not allowed to start.",
                   program);
    else
        result_set(result, STATUS_FAILED, code == EACCES ? CAUSE_PERMISSION_DENIED : CAUSE_COMMAND,
                   "%s: cannot be executed: %s.", program, strerror(code));
}

/* Many programs look a name up in passing and go on without it, so a lookup says less. */
static bool network_is_to_blame(const struct result *result, const char *words)
{
    for (size_t i = 0; i < result->denial_count; i++) {
        const struct denial *denial = &result->denials[i];
        if (strcmp(denial->kind, "network") == 0 && (strchr(denial->target, ':') || !words[0]))
            return true;
    }
    return false;
}

static enum cause likely_cause(const struct evidence *self)
{
    const struct result *result = self->result;
    const char *words = self->testimony->last_words;
    if (result_has_denial(result, "package"))
        return CAUSE_DEPENDENCY;
    if (symptom_shows(SYMPTOM_NO_NETWORK, words) &&
        (result_has_denial(result, "network") || !result->network.leads_out))
        return CAUSE_NETWORK_DENIED;
    if (result_has_denial(result, "exec") || result_has_denial(result, "database"))
        return CAUSE_PERMISSION_DENIED;
    if (symptom_shows(SYMPTOM_MISSING_DEPENDENCY, words))
        return CAUSE_DEPENDENCY;
    if (symptom_shows(SYMPTOM_NO_ACCESS, words) || result_has_denial(result, "read") ||
        result_has_denial(result, "write") ||
        (result_has_denial(result, "syscall") && symptom_shows(SYMPTOM_NOT_PERMITTED, words)))
        return CAUSE_PERMISSION_DENIED;
    return network_is_to_blame(result, words) ? CAUSE_NETWORK_DENIED : CAUSE_COMMAND;
}

static void judge_own_ending(const struct evidence *self)
{
    struct result *result = self->result;
    int number = result->signal;
    if (self->ending.uncovered) {
        result_set(result, STATUS_CANCELLED, CAUSE_SANDBOX,
                   "%s was replaced or removed outside the sandbox and could no longer be hidden, "
                   "so the run was ended. With --workdir review that does no harm.",
                   self->ending.uncovered);
    } else if (self->ending.was_stopped) {
        result_set(result, STATUS_CANCELLED, CAUSE_SANDBOX,
                   "The sandbox was stopped, and the command with it.");
    } else if (self->ending.epitaph) {
        result_set(result, STATUS_CRASHED, CAUSE_SANDBOX, "%s", self->ending.epitaph);
    } else if (!self->ending.exited) {
        result_set(result, STATUS_CRASHED, CAUSE_SANDBOX,
                   "The sandbox's init process was killed, and the command with it.");
    } else if (self->testimony->write_error) {
        result_set(result, STATUS_FAILED, CAUSE_SANDBOX, "The command's output was lost: %s.",
                   strerror(self->testimony->write_error));
        result->own_exit_code += result->own_exit_code == 0;
    } else if (number == SIGINT && self->testimony->is_interactive) {
        result_set(result, STATUS_CANCELLED, CAUSE_COMMAND, "The command was interrupted.");
        result->self_evident = true;
    } else if (number) {
        result_set(result, STATUS_CRASHED, CAUSE_COMMAND, "The command died of %s.%s",
                   signal_name(number).text,
                   number == SIGSYS ? " A sandbox runs only 64-bit programs for this machine."
                                    : "");
        result->self_evident = number == SIGPIPE;
    } else if (result->exit_code != 0 && result->network.gateway_lost &&
               result->network.has_access) {
        result_set(result, STATUS_FAILED, CAUSE_SANDBOX,
                   "The command exited with %d after the gateway, and so its network, was lost.",
                   result->exit_code);
    } else if (result->exit_code != 0) {
        result_set(result, STATUS_FAILED, likely_cause(self), "The command exited with %d.",
                   result->exit_code);
        result->self_evident = true;
    } else {
        result->status = STATUS_COMPLETED;
    }
}

static void note_exit(struct result *result, const struct ending *ending)
{
    int status = ending->wait_status;
    if (ending->exited && WIFEXITED(status))
        result->exit_code = WEXITSTATUS(status);
    else
        result->signal = ending->exited ? WTERMSIG(status) : SIGKILL;
    result->own_exit_code = result->signal ? EXIT_SIGNAL_BASE + result->signal : result->exit_code;
}

static int64_t milliseconds(struct timeval time)
{
    return time.tv_sec * 1000 + time.tv_usec / 1000;
}

static void note_guests_usage(struct result *result, const struct watch *watch)
{
    int64_t tasks = watch->guest->tasks_peak;
    if (tasks == 0) /* It was ended before it had told of anything. */
        return;
    result->cpu_ms = watch->guest->cpu_ms;
    result->memory_peak_bytes = watch->guest->memory_peak_bytes;
    result->processes_peak = tasks > watch->own_tasks ? tasks - watch->own_tasks : NOT_MEASURED;
}

void verdict_note_usage(struct result *result, const struct watch *watch)
{
    result->trace.storage_peak_bytes = watch->storage_peak;
    if (watch->guest) {
        note_guests_usage(result, watch);
        return;
    }
    const struct cgroup *cgroup = &watch->jail->cgroup;
    const struct rusage *reaped = &watch->jail->usage;
    result->cpu_ms = cgroup_cpu_ms(cgroup);
    if (result->cpu_ms < 0)
        result->cpu_ms =
            (int64_t)larger(watch->census.cpu_ms, (uint64_t)(milliseconds(reaped->ru_utime) +
                                                             milliseconds(reaped->ru_stime)));
    result->cpu_ms -= (int64_t)smaller(watch->spent_ahead_ms, (uint64_t)result->cpu_ms);
    result->memory_peak_bytes = cgroup_memory_peak(cgroup);
    if (!cgroup->of[CONTROLLER_MEMORY])
        result->memory_peak_bytes =
            (int64_t)larger(watch->memory_peak, (uint64_t)reaped->ru_maxrss * 1024);
    int64_t tasks =
        cgroup->of[CONTROLLER_TASKS] ? cgroup_tasks_peak(cgroup) : (int64_t)watch->tasks_peak;
    result->processes_peak = tasks > watch->own_tasks ? tasks - watch->own_tasks : NOT_MEASURED;
}

static void judge_no_start(const struct evidence *self)
{
    struct result *result = self->result;
    const struct ending *ending = &self->ending;
    result->signal = 0;
    result->exit_code = NOT_MEASURED;
    result->own_exit_code = EXIT_NOTHING_RAN;
    if (!ending->obstacle)
        result_set(result, STATUS_REJECTED, CAUSE_POLICY,
                   "The code check refused the code, and none of it ran. Do without what it found, "
                   "or use --check warn.");
    else if (ending->obstacle == MESSAGE_NOT_EXECUTED)
        judge_exec_error(result, ending->obstacle_code, self->arguments[0]);
    else if (ending->obstacle == MESSAGE_NO_FOLDER)
        result_set(result, STATUS_SETUP_FAILED, CAUSE_COMMAND,
                   "cannot enter the command's folder: %s", strerror(ending->obstacle_code));
    else if (ending->obstacle == MESSAGE_NOT_STARTED && ending->obstacle_code == EAGAIN)
        result_set(result, STATUS_PROCESS_LIMIT, CAUSE_LIMIT,
                   "The sandbox has no room for another process. Raise that with --processes.");
    else
        result_set(result, STATUS_SETUP_FAILED, CAUSE_SANDBOX, "cannot %s the command: %s",
                   ending->obstacle == MESSAGE_NOT_CONFINED ? "confine" : "start",
                   strerror(ending->obstacle_code));
}

void verdict_cancel(struct result *result, int number)
{
    result_set(result, STATUS_CANCELLED, CAUSE_COMMAND, "The run was cancelled by %s.",
               signal_name(number).text);
    result->own_exit_code = EXIT_SIGNAL_BASE + number;
    result->self_evident = number == SIGINT;
}

void verdict_cut_short(struct result *result, const struct error *error)
{
    result_set(result, STATUS_CRASHED, CAUSE_SANDBOX,
               "The sandbox was ended at its start, and the command with it if that had begun: %s.",
               error->message);
    result->signal = SIGKILL;
    result->own_exit_code = EXIT_SIGNAL_BASE + SIGKILL;
}

static void judge(const struct evidence *self)
{
    struct result *result = self->result;
    const struct ending *ending = &self->ending;
    note_exit(result, ending);
    if (ending->obstacle || (self->testimony->is_rejected && !ending->ended_by)) {
        judge_no_start(self);
        return;
    }
    enum limit blamed = judge_limits(self);
    if (blamed == LIMIT_TIME)
        result->own_exit_code = EXIT_TIMEOUT;
    if (blamed != LIMIT_NONE)
        return;
    if (ending->cancel_signal)
        verdict_cancel(result, ending->cancel_signal);
    else
        judge_own_ending(self);
}

void verdict_give(const struct evidence *self)
{
    int status = self->ending.wait_status;
    installs_blame_withheld(self->result, self->ending.exited && WIFEXITED(status) && status != 0,
                            self->arguments, self->testimony->last_words);
    judge(self);
    if (self->watch->storage.used == UINT64_MAX)
        strings_addf(
            &self->result->notices,
            "Its storage could not be measured, as happens with far more names than it has room "
            "for, or many folders more than %d deep.",
            TREE_DEPTH_MAX);
    traffic_add_notices(self->result);
    trace_add_notices(self->result);
    hints_add(self->result, self->view, self->arguments, self->testimony->last_words);
}

static const char *means(const struct watch *watch, uint64_t limit, enum controller controller,
                         const char *without_cgroup)
{
    return limit == UNLIMITED                    ? "none"
           : watch_has_cgroup(watch, controller) ? "cgroup"
                                                 : without_cgroup;
}

void verdict_note_enforcement(struct result *result, const struct watch *watch,
                              const struct view *view)
{
    bool is_flat = view->plan.is_flat;
    bool is_root = is_flat && view->request.caller->own.uid == 0;
    const struct resources *limit = watch->resources;
    const char *storage = watch->scratch_on_disk ? "sampled" : "tmpfs";
    result->enforced = (struct enforced){
        .memory = means(watch, limit->memory_bytes, CONTROLLER_MEMORY, "sampled"),
        .processes =
            means(watch, limit->processes, CONTROLLER_TASKS, is_root ? "sampled" : "rlimit"),
        .cpu = means(watch, limit->millicores, CONTROLLER_CPU, "affinity"),
        .cpu_time = means(watch, limit->cpu_ms, CONTROLLER_CPU_TIME, "sampled"),
        .storage = limit->storage_bytes == UNLIMITED ? "none" : storage,
        .files = is_flat                     ? "landlock"
                 : watch->jail->has_landlock ? "mounts+landlock"
                                             : "mounts",
        .syscalls = "seccomp",
        .identity = is_root ? "root" : NULL,
        .guards = view->lacks_guards ? "none" : NULL,
    };
}
