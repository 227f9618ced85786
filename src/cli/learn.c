/* `holdfast learn`. */
#include "advice/learn.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/text.h"
#include "cli/report.h"
#include "cli/say.h"
#include "cli/words.h"
#include "policy/profile.h"
#include "policy/write.h"
#include "sandbox/admission.h"
#include "sandbox/preview.h"

/* With no rule it still leads nowhere, but a refusal then comes at `connect` and has its port. */
static struct policy with_gateway(const struct policy *given)
{
    struct policy policy = *given;
    policy.profile = profile_in_force(given); /* `auto` has been settled, for any command. */
    if (policy.network.mode == NETWORK_NONE && !policy_names(given, "network.mode") &&
        policy.isolation != ISOLATION_PROCESS)
        policy.network.mode = NETWORK_ALLOWLIST;
    return policy;
}

/* Our stdout is for the policy alone. */
static int set_stdout_aside(struct error *error)
{
    auto_close int own = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (own < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return fail(error, errno, "cannot set stdout aside");
    return move_fd(&own);
}

static void run_traced(const struct options *options, const struct strings *steering,
                       struct result *result)
{
    struct policy policy = with_gateway(&options->policy);
    admission_run(&(struct sandbox_request){.policy = &policy,
                                            .arguments = options->operands,
                                            .insist_on_workdir = options->insist_on_workdir,
                                            .steering = steering,
                                            .is_traced = true,
                                            .output = OUTPUT_PASS},
                  result);
}

static const char *next_step(const struct lesson *lesson)
{
    if (lesson->added > 0)
        return "Read it, then run `holdfast learn --policy` with it: the command may get further.";
    if (lesson->result->status == STATUS_COMPLETED)
        return "The command succeeded under it.";
    return lesson->left_off.count > 0 ? "The command failed, and all that it lacked is left off."
                                      : "The command failed, and no refusal was seen.";
}

static int print_lesson(const struct options *options, struct lesson *lesson, int own_stdout,
                        struct error *error)
{
    if (dup2(own_stdout, STDOUT_FILENO) < 0)
        return fail(error, errno, "cannot take stdout back");
    if (lesson_draw(lesson, error) < 0)
        return -error->code;
    auto_buffer struct buffer text = {0};
    if (options->json) {
        write_json(&text, lesson->policy);
    } else {
        buffer_append_text(&text, "# A policy for what ");
        text_append_escaped(&text, options->operands[0]);
        buffer_printf(&text, " tried to do.\n# %s\n", next_step(lesson));
        write_yaml(&text, lesson->policy);
    }
    if (print_buffer(&text, error) < 0)
        return -error->code;
    if (!options->quiet) {
        say_each(&lesson->to_check);
        say_each(&lesson->left_off);
        say("printed a policy. %s", next_step(lesson));
    }
    return 0;
}

static int learn(const struct options *options, struct result *result, struct error *error)
{
    auto_strings struct strings steering = {0};
    if (options_list_steering(options, &steering, error) < 0)
        return -error->code;
    /* Before the run, so that its mounts are those that the command had. */
    auto_preview struct preview preview;
    if (preview_make(&preview, &options->policy, options->insist_on_workdir, &steering, error) < 0)
        return -error->code;
    auto_close int own_stdout = set_stdout_aside(error);
    if (own_stdout < 0)
        return own_stdout;
    run_traced(options, &steering, result);
    auto_outcome struct outcome outcome = outcome_of(result);
    outcome_tell_person(&outcome, options->quiet);
    if (outcome_ran_nothing(&outcome) || result->status == STATUS_CANCELLED)
        return result->own_exit_code;
    auto_lesson struct lesson lesson = {&preview.view, result, .has_remarks = !options->json};
    if (print_lesson(options, &lesson, own_stdout, error) == 0)
        return 0;
    say("%s", error->message); /* A returned error would mean that nothing ran. */
    return 1;
}

int command_learn(const struct options *options, struct error *error)
{
    if (!options->operands[0])
        return refuse(error, "no command was given. Try: holdfast learn -- python3 analyse.py");
    struct result result;
    int status = result_init(&result) < 0 ? fail(error, errno, "cannot get random bytes")
                                          : learn(options, &result, error);
    result_free(&result);
    return status;
}
