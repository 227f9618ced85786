/* `holdfast run`. */
#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "base/io.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/say.h"
#include "cli/usage.h"
#include "sandbox/sandbox.h"

enum {
    READER_PATIENCE_MS = 1000
};

static int add_steering(struct strings *steering, const char *path, struct error *error)
{
    char folder[PATH_MAX];
    char absolute[PATH_MAX];
    if (!path || !path[0])
        return 0;
    if (path[0] != '/' && !getcwd(folder, sizeof folder))
        return fail(error, errno, "cannot find the current folder");
    if (path_join(absolute, path[0] == '/' ? "" : folder, path) < 0)
        return fail(error, ENAMETOOLONG, "cannot use %s", path);
    return strings_add(steering, absolute) < 0 ? out_of_memory(error) : 0;
}

static int run(const struct options *options, struct result *result, struct error *error)
{
    if (!options->operands[0])
        return refuse(error, "no command was given. Try: holdfast run -- python3 analyse.py");
    auto_strings struct strings steering = {0};
    if (add_steering(&steering, options->policy_file, error) < 0 ||
        add_steering(&steering, options->result_file, error) < 0 ||
        add_steering(&steering, getenv("SSL_CERT_FILE"), error) < 0)
        return -error->code;
    struct sandbox_request request = {
        .policy = &options->policy,
        .arguments = options->operands,
        .insist_on_workdir = options->insist_on_workdir,
        .steering = &steering,
        .output_folder = options->output_folder,
        .overwrite = options->overwrite,
        .task_id = options->task_id,
        .output = options->json          ? OUTPUT_KEEP
                  : options->result_file ? OUTPUT_PASS_AND_KEEP
                                         : OUTPUT_PASS,
    };
    sandbox_run(&request, result);
    return 0;
}

/* Before the run: a bad path must stop it, and no command must choose where this leads. */
static int open_result_file(const struct options *options, struct error *error)
{
    const char *named = options->result_file;
    struct caller caller;
    char path[PATH_MAX];
    if (caller_identify(&caller, error) < 0)
        return -error->code;
    if (path_join(path, named[0] == '/' ? "" : caller.folder, named) < 0)
        return refuse(error, "--result: the path is too long");
    bool is_descriptor = is_one_of(path, (const char *[]){"/dev/stdout", "/dev/stderr", NULL}) ||
                         path_within(path, "/dev/fd") || path_within(path, "/proc/self/fd");
    auto_resolved struct resolved way = {0};
    if (!is_descriptor && (resolve(path, &way) == 0 || way.link_places.count > 0) &&
        view_check_way(&options->policy, &caller, path, &way, error) < 0)
        return error_prefix(error, "--result");
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | (is_descriptor ? 0 : O_NOFOLLOW),
                  0666);
    if (fd < 0)
        return refuse(error, "--result: cannot write %s: %s", named,
                      errno == ELOOP ? "it is a link. Give the file's real path" : strerror(errno));
    return fd;
}

static int write_result(const struct result *result, int fd)
{
    auto_buffer struct buffer text = {0};
    int status = result_to_json(result, &text);
    if (status == 0)
        status = write_all(fd, text.data, text.length);
    if (status < 0)
        say("cannot write the result: %s", strerror(-status));
    return status;
}

static bool nothing_ran(const struct result *result)
{
    return result->status == STATUS_REJECTED || result->status == STATUS_SETUP_FAILED;
}

static void tell_person(const struct result *result, bool quiet)
{
    const char *message = result->message;
    /* That nothing ran, or that work was lost, is an error and no notice. */
    if (quiet && !nothing_ran(result) && result->cause != CAUSE_SANDBOX)
        return;
    if (result->cause == CAUSE_LIMIT)
        say("stopped: %c%s", tolower((unsigned char)message[0]), message + 1);
    else if (message[0] && !result->self_evident)
        say("%s", message);
    for (size_t i = 0; !quiet && i < result->notices.count; i++)
        say("%s", result->notices.items[i]);
}

/* A run that was cut short does not wait for a reader that has stopped reading. */
static bool stderr_has_room(const struct result *result)
{
    struct pollfd room = {.fd = STDERR_FILENO, .events = POLLOUT};
    return (result->cause != CAUSE_LIMIT && result->status != STATUS_CANCELLED) ||
           poll(&room, 1, READER_PATIENCE_MS) != 0;
}

static int report(const struct options *options, const struct result *result, int result_file)
{
    bool delivered = result_file < 0 || write_result(result, result_file) == 0;
    if (options->json)
        delivered &= write_result(result, STDOUT_FILENO) == 0;
    if ((!options->json || nothing_ran(result)) && stderr_has_room(result))
        tell_person(result, options->quiet);
    return delivered || result->own_exit_code != 0 ? result->own_exit_code : EXIT_FAILURE;
}

int command_run(char **words)
{
    struct options options;
    struct error error = {0};
    int status = options_parse(&options, words, &error);
    if (options.help) {
        usage_print(stdout, command_named("run"));
        options_free(&options);
        return 0;
    }
    struct result result;
    if (result_init(&result) < 0)
        status = fail(&error, errno, "cannot get random bytes");
    struct error later; /* The first fault is the one to report. */
    auto_close int result_file =
        options.result_file ? open_result_file(&options, status < 0 ? &later : &error) : -1;
    if (options.result_file && result_file < 0)
        status = result_file;
    if (status < 0 || run(&options, &result, &error) < 0) {
        result_set_error(&result, &error);
        sandbox_record_refusal(&(struct sandbox_request){.task_id = options.task_id}, &result);
    }
    int code = report(&options, &result, result_file);
    result_free(&result);
    options_free(&options);
    return code;
}
