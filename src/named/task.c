/* One command in a named sandbox, from its start to its result. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "host/tenancy.h"
#include "jail/errand.h"
#include "named/warden.h"
#include "sandbox/record.h"
#include "sandbox/symptoms.h"
#include "sandbox/verdict.h"

#define GATEWAY_LOST "The sandbox has lost its gateway, and so its network. "

enum {
    /* Until then, a stop that a leader reports may be the pause's. */
    AFTER_PAUSE_MS = 500
};

static struct sandbox_request request_of(const struct warden *warden, const struct task *task)
{
    return (struct sandbox_request){.policy = &warden->named->policy,
                                    .arguments = task->arguments.items,
                                    .task_id = task->task_id};
}

/* What the gateway reports is not any one process's, so it goes to every command that runs. */
static void list_running(struct warden *warden)
{
    warden->running_count = 0;
    for (size_t i = 0; i < warden->task_count; i++)
        if (warden->tasks[i]->phase == PHASE_RUNNING)
            warden->running[warden->running_count++] = &warden->tasks[i]->result;
    struct uplink *uplink = &warden->sandbox.uplink;
    uplink->results = warden->running_count > 0 ? warden->running : &warden->sandbox.result;
    uplink->result_count = larger(warden->running_count, 1);
}

static bool is_overridden(const struct strings *variables, const char *entry)
{
    size_t length = strcspn(entry, "=") + 1;
    for (size_t i = 0; i < variables->count; i++)
        if (strncmp(variables->items[i], entry, length) == 0)
            return true;
    return false;
}

/* What a path from outside means inside. Without mounts, the sandbox's own folders are elsewhere.
 */
static int place_inside(const struct view *view, const char *given, char *path)
{
    char whole[PATH_MAX];
    const char *in_home = path_below(given, "~");
    int status = in_home ? path_format(whole, "%s%s", view->home, given + 1)
                         : path_join(whole, given[0] == '/' ? "" : view->start_folder, given);
    bool is_own = status == 0 && view->plan.is_flat &&
                  !path_within(whole, view->request.own_folders) &&
                  plan_find(&view->plan, whole)->kind == MOUNT_PRIVATE;
    return status < 0 ? status
           : is_own   ? view_place_on_host(view, whole, path)
                      : path_join(path, "", whole);
}

static const char *folder_of(const struct task *task)
{
    const char *fixed = task->interpreter ? task->interpreter->context.folder : NULL;
    return fixed ? fixed : task->folder;
}

static int send_to_init(struct warden *warden, struct task *task, struct error *error)
{
    const struct view *view = &warden->sandbox.view;
    const struct strings own = task->variables;
    auto_strings struct strings variables = {0};
    for (size_t i = 0; i < own.count + view->environment.count; i++) {
        const char *entry = i < own.count ? own.items[i] : view->environment.items[i - own.count];
        if ((i < own.count || !is_overridden(&own, entry)) && strings_add(&variables, entry) < 0)
            return out_of_memory(error);
    }
    char folder[PATH_MAX];
    char path[PATH_MAX];
    char **arguments = task->arguments.items;
    bool has_path =
        task->start.is_errand && arguments[1] && !starts_with(arguments[0], ERRAND_EXTRA_PREFIX);
    if (place_inside(view, folder_of(task) ? folder_of(task) : "", folder) < 0 ||
        (has_path && place_inside(view, arguments[1], path) < 0))
        return refuse(error, "the path is too long");
    char *const errand[] = {arguments[0], path, NULL};
    struct jail_command command = {
        .number = task->process,
        .folder = task->start.is_errand ? "/" : folder,
        .arguments = task->interpreter ? task->interpreter->context.language->command
                     : has_path        ? errand
                                       : arguments,
        .environment = variables.items,
        .request = task->start,
    };
    int status = jail_start(&warden->sandbox.jail, &command, error);
    warden->start_count += status == 0;
    warden->open_starts += status == 0;
    return status;
}

static void add_first_notices(struct warden *warden, struct task *task)
{
    struct result *result = &task->result;
    if (warden->owes_notice && !task->start.is_errand)
        strings_add(&result->notices, "The sandbox had stopped, so any background processes and "
                                      "variables are gone. Its files are as they were.");
    warden->owes_notice &= task->start.is_errand;
    if (task->start.may_not_write)
        strings_add(&result->notices, "The sandbox's files are far over its storage limit, so this "
                                      "command could delete files and not write them.");
    if (warden->sandbox.uplink.state == UPLINK_CLOSED && result->network.has_access) {
        result->network.gateway_lost = true;
        if (tenancy())
            strings_add(&result->notices,
                        GATEWAY_LOST "A pause with keep_processes false gives it a new one.");
        else
            strings_addf(&result->notices, GATEWAY_LOST "`holdfast stop %s` gives it a new one.",
                         warden->named->name);
    }
}

/* So that the next supervisor can tell that this one was killed. */
static void mark_life(struct warden *warden)
{
    if (!warden->has_marked_life)
        warden->has_marked_life = ftruncate(warden->life, 1) == 0;
}

void task_begin(struct warden *warden, struct task *task)
{
    if (!warden_answer(task, (struct answer){.kind = ANSWER_TAKEN}, NULL)) {
        task->phase = PHASE_DONE;
        return;
    }
    struct error error;
    struct sandbox_request request = request_of(warden, task);
    if (record_command(&warden->sandbox.state, &request, &task->result, &error) < 0) {
        task_refuse(warden, task, &error);
        return;
    }
    if (warden->running_count == 0 && warden->watch.storage.tolerated > 0)
        warden_check_disk(warden); /* What was killed went on writing until it died. */
    task->process = task->result.command;
    task->start.is_tended = true;
    task->start.is_last = false;
    task->start.may_not_write = warden_is_overfull(warden);
    task->phase = PHASE_RUNNING;
    list_running(warden);
    mark_life(warden);
    jail_refresh(&warden->sandbox.jail);
    task_start_counting(warden, task);
    bool is_running = task->interpreter && cell_take_interpreter(warden, task);
    if (!is_running && send_to_init(warden, task, &error) < 0) {
        if (task->interpreter)
            interpreter_forget(warden, task->interpreter);
        task_refuse(warden, task, &error);
        return;
    }
    named_note_use(warden->named);
    sandbox_describe(&warden->sandbox, &warden->watch, &task->result);
    add_first_notices(warden, task);
}

static void note_stop(const struct warden *warden, struct task *task)
{
    if (task->is_stopped || warden->is_paused ||
        now_ms() < warden->pause_changed_ms + AFTER_PAUSE_MS)
        return;
    task->is_stopped = true;
    warden_answer(task, (struct answer){.kind = ANSWER_STOPPED}, NULL);
}

void task_tell_of_start(struct task *task, const struct fds *streams)
{
    int number = task->interpreter ? (int)++task->interpreter->cell_count : 0;
    warden_answer(task, (struct answer){.kind = ANSWER_STARTED, .value = number}, streams);
}

void task_note(struct warden *warden, struct task *task, const struct message *message,
               struct fds *fds)
{
    ending_note(&task->ending, &task->result, &warden->sandbox.view, message);
    if (message->kind == MESSAGE_STARTED) {
        if (task->interpreter)
            cell_keep_streams(task, fds);
        task_tell_of_start(task, fds);
    } else if (message->kind == MESSAGE_RUNNING && task->is_held && !task->ending.obstacle) {
        warden_answer(task, (struct answer){.kind = ANSWER_RUNNING, .value = message->value}, NULL);
    } else if (message->kind == MESSAGE_TENDED) {
        task->leader = message->value;
        if (task->interpreter)
            task->interpreter->leader = message->value;
    } else if (message->kind == MESSAGE_STOPPED) {
        note_stop(warden, task);
    } else if (message->kind == MESSAGE_EXITED && !task->interpreter) {
        task->result.cpu_ms = message->spent.cpu_ms;
        task->result.memory_peak_bytes = message->spent.memory_peak_bytes;
    }
    if (message->kind == MESSAGE_EXITED || message->kind == MESSAGE_FAILED)
        task_end(warden, task);
}

void task_end(struct warden *warden, struct task *task)
{
    const struct ending *ending = &task->ending;
    task->result.duration_ms = now_ms() - task->started_ms;
    bool is_natural = ending->exited && !ending->cancel_signal && !ending->ended_by;
    /* First, so that the caller passes on the last output while the rest is gathered. */
    warden_answer(task, (struct answer){.kind = ANSWER_ENDED, .value = is_natural}, NULL);
    uplink_flush(&warden->sandbox.uplink);
    task_stop_counting(warden, task);
    named_note_use(warden->named);
    task->phase = PHASE_ENDED;
    list_running(warden);
    if (task->caller < 0)
        task_close(warden, task, &(struct testimony){0});
}

static void send_result(struct warden *warden, struct task *task)
{
    struct result *result = &task->result;
    struct sandbox_request request = request_of(warden, task);
    struct error error;
    if (record_end(&warden->sandbox.state, &request, result, &error) < 0)
        strings_addf(&result->notices, "The end of this command went unrecorded: %s.",
                     error.message);
    if (task->interpreter)
        cell_release_interpreter(warden, task);
    json_auto_t *object = result_describe(result);
    auto_buffer struct buffer text = {0};
    json_append_line(&text, object);
    auto_fds struct fds file = {{memory_file(&text)}, 1};
    bool state_kept = task->interpreter && task->interpreter->process;
    warden_answer(task,
                  (struct answer){.kind = ANSWER_RESULT,
                                  .value = result->own_exit_code,
                                  .self_evident = result->self_evident,
                                  .state_kept = state_kept},
                  &file);
    task->phase = PHASE_DONE;
    list_running(warden);
}

void task_refuse(struct warden *warden, struct task *task, const struct error *error)
{
    task->result.isolation = warden->named->policy.isolation;
    result_set_error(&task->result, error);
    send_result(warden, task);
}

/* The counters are the whole sandbox's. In company, a command must show that it was the one hit. */
static void excuse_others_hits(struct task *task, const struct testimony *testimony)
{
    int status = task->ending.wait_status;
    bool was_killed =
        status == W_EXITCODE(0, SIGKILL) || status == W_EXITCODE(EXIT_SIGNAL_BASE + SIGKILL, 0);
    if (!was_killed || task->pressure >= PRESSURE_ORDERED)
        task->hits[LIMIT_MEMORY] = 0;
    if (!symptom_shows(SYMPTOM_NO_PROCESS, testimony->last_words))
        task->hits[LIMIT_PROCESSES] = 0;
}

void task_close(struct warden *warden, struct task *task, const struct testimony *testimony)
{
    if (task->has_had_company)
        excuse_others_hits(task, testimony);
    if (task->ending.ended_by)
        task->hits[task->ending.ended_by] = 1;
    struct watch watch = warden->watch;
    watch.resources = &task->resources;
    memcpy(watch.hits, task->hits, sizeof watch.hits);
    verdict_give(&(struct evidence){&task->result, task->ending, &watch, testimony,
                                    &warden->sandbox.view, task->arguments.items});
    if (task->ending.obstacle == MESSAGE_NO_FOLDER)
        result_set(&task->result, STATUS_SETUP_FAILED, CAUSE_COMMAND, "cannot enter %s: %s",
                   folder_of(task) ? folder_of(task) : warden->sandbox.view.start_folder,
                   strerror(task->ending.obstacle_code));
    sandbox_tell_of_unguarded(&warden->sandbox, &task->result);
    send_result(warden, task);
}

void task_free(struct task *task)
{
    close_fd(&task->caller);
    strings_free(&task->arguments);
    strings_free(&task->variables);
    free(task->folder);
    free(task->task_id);
    result_free(&task->result);
    free(task);
}
