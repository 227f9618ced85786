#include "cli/report.h"

#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "cli/notebook.h"
#include "cli/say.h"
#include "cli/usage.h"
#include "named/named.h"
#include "sandbox/sandbox.h"

enum {
    READER_PATIENCE_MS = 1000
};

enum output_mode output_mode_of(const struct options *options)
{
    return options->json ? OUTPUT_KEEP : options->result_file ? OUTPUT_PASS_AND_KEEP : OUTPUT_PASS;
}

int open_host_folder(const struct options *options, const char *given, char *real,
                     struct error *error)
{
    const char *name = options->command->offers & OFFER_EXEC ? options->subject : options->sandbox;
    struct caller caller;
    auto_state struct state state = {.fd = -1};
    auto_named struct named named = NAMED_EMPTY;
    char path[PATH_MAX];
    if (caller_identify(&caller, error) < 0)
        return -error->code;
    if (path_clean(path, caller.folder, given) < 0)
        return refuse(error, "the path is too long");
    /* If there is no such sandbox, nothing will run. */
    bool is_named = name && state_open(&state, &caller, error) == 0 &&
                    named_open(&named, &state, name, error) == 0;
    if (is_named)
        caller = named_creator(&named, &caller);
    return view_open_folder(is_named ? &named.policy : &options->policy, &caller, path, real,
                            error);
}

int open_report_file(const struct options *options, const char *flag, const char *named,
                     struct error *error)
{
    char parent[PATH_MAX];
    char real[PATH_MAX];
    if (path_join(parent, "", named) < 0)
        return refuse(error, "%s: the path is too long", flag);
    path_drop_last(parent);
    bool is_descriptor = is_one_of(named, (const char *[]){"/dev/stdout", "/dev/stderr", NULL}) ||
                         path_within(named, "/dev/fd") || path_within(named, "/proc/self/fd");
    bool is_plain = !is_descriptor && (!parent[0] || access(parent, F_OK) == 0);
    auto_close int folder = is_plain ? open_host_folder(options, parent, real, error) : -1;
    if (is_plain && folder < 0)
        return error_prefix(error, "%s", flag);
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC;
    int fd = is_plain        ? openat(folder, path_last(named), flags | O_NOFOLLOW, 0666)
             : is_descriptor ? open(named, flags, 0666)
                             : -1;
    if (fd < 0)
        return refuse(error, "%s: cannot write %s: %s", flag, named,
                      errno == ELOOP ? "it is a link. Give the file's real path" : strerror(errno));
    return fd;
}

static int write_result(const struct outcome *outcome, int fd)
{
    auto_buffer struct buffer text = {0};
    json_append_line(&text, outcome->result);
    int status = text.failed ? -ENOMEM : write_all(fd, text.data, text.length);
    if (status < 0)
        say("cannot write the result: %s", strerror(-status));
    return status;
}

void outcome_tell_person(const struct outcome *outcome, bool quiet)
{
    const char *message = json_text(outcome->result, "message");
    /* That nothing ran, or that work was lost, is an error and no notice. */
    if (quiet && !outcome_ran_nothing(outcome) &&
        !outcome_is(outcome, "cause", cause_name(CAUSE_SANDBOX)))
        return;
    if (outcome_is(outcome, "cause", cause_name(CAUSE_LIMIT)))
        say("stopped: %c%s", tolower((unsigned char)message[0]), message + 1);
    else if (message[0] && !outcome->self_evident)
        say("%s", message);
    const json_t *notices = json_object_get(outcome->result, "notices");
    for (size_t i = 0; !quiet && i < json_array_size(notices); i++)
        say("%s", json_string_value(json_array_get(notices, i)));
}

/* A run that was cut short does not wait for a reader that has stopped reading. */
static bool stderr_has_room(const struct outcome *outcome)
{
    struct pollfd room = {.fd = STDERR_FILENO, .events = POLLOUT};
    bool was_cut_short = outcome_is(outcome, "cause", cause_name(CAUSE_LIMIT)) ||
                         outcome_is(outcome, "status", status_name(STATUS_CANCELLED));
    return !was_cut_short || poll(&room, 1, READER_PATIENCE_MS) != 0;
}

static int report(const struct options *options, const struct outcome *outcome, int result_file)
{
    bool delivered = result_file < 0 || write_result(outcome, result_file) == 0;
    if (options->json)
        delivered &= write_result(outcome, STDOUT_FILENO) == 0;
    if ((!options->json || outcome_ran_nothing(outcome)) && stderr_has_room(outcome)) {
        if (!options->json && (options->command->offers & OFFER_CODE))
            delivered &= notebook_show(options, outcome->result) == 0;
        outcome_tell_person(outcome, options->quiet);
    }
    return delivered || outcome->exit_code != 0 ? outcome->exit_code : EXIT_FAILURE;
}

static struct outcome refuse_to_run(const struct options *options, const struct error *error)
{
    struct result result;
    result_init(&result);
    result_set_error(&result, error);
    sandbox_record_refusal(&(struct sandbox_request){.task_id = options->task_id}, &result);
    struct outcome outcome = outcome_of(&result);
    if (options->command->offers & OFFER_CODE)
        outcome_add_reply(&outcome, &(struct reply){0});
    return outcome;
}

int invoke_for_outcome(const struct command *command, char **words)
{
    struct options options;
    struct error error = {0};
    int status = options_parse(&options, command, words, &error);
    if (options.help) {
        usage_print(stdout, command);
        options_free(&options);
        return 0;
    }
    struct error later; /* The first fault is the one to report. */
    auto_close int result_file = options.result_file
                                     ? open_report_file(&options, "--result", options.result_file,
                                                        status < 0 ? &later : &error)
                                     : -1;
    if (options.result_file && result_file < 0)
        status = result_file;
    auto_outcome struct outcome outcome = {0};
    if (status < 0 || command->run_for_outcome(&options, &outcome, &error) < 0)
        outcome = refuse_to_run(&options, &error);
    int code = report(&options, &outcome, result_file);
    options_free(&options);
    return code;
}
