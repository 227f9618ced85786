#include "library/call.h"

#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "library/cancel.h"
#include "library/child.h"
#include "library/descriptors.h"
#include "library/program.h"
#include "library/result.h"

/* What the first libholdfast.so.0 had. Members are only ever added after it. */
#define OLDEST_OPTIONS_BYTES (offsetof(hf_options, environment) + sizeof(void *))
#define OPTIONS_MAX_BYTES 4096

/* An option from a later header may be a restriction, so it is refused and not passed over. */
static void take_options(struct call *call, const hf_options *given)
{
    if (!call_require(call, given->size >= OLDEST_OPTIONS_BYTES && given->size <= OPTIONS_MAX_BYTES,
                      "the options have no valid size. Start from HF_OPTIONS_INIT"))
        return;
    memcpy(&call->options, given, smaller(given->size, sizeof call->options));
    for (size_t i = sizeof call->options; i < given->size; i++)
        call_require(call, ((const char *)given)[i] == 0, "an option needs a newer libholdfast");
    call_require(call, given->input || !given->input_bytes, "input_bytes is set without input");
}

struct call call_begin(const hf_options *options, hf_error *report)
{
    struct call call = {.report = report};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &call.thread_cancel_state);
    if (options)
        take_options(&call, options);
    return call;
}

void call_free(struct call *call)
{
    strings_free(&call->words);
    strings_free(&call->operands);
    pthread_setcancelstate(call->thread_cancel_state, NULL);
}

int call_end(struct call *call, int status)
{
    if (call->report)
        snprintf(call->report->message, sizeof call->report->message, "%s",
                 status < 0 ? call->error.message : "");
    return status;
}

static void add(struct call *call, struct strings *list, const char *word)
{
    if ((!word || strings_add(list, word) < 0) && !call->error.code)
        out_of_memory(&call->error);
}

void call_word(struct call *call, const char *format, ...)
{
    char *word;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&word, format, arguments) < 0)
        word = NULL;
    va_end(arguments);
    add(call, &call->words, word);
    free(word);
}

void call_operands(struct call *call, const char *const *operands)
{
    for (; operands && *operands; operands++)
        add(call, &call->operands, *operands);
}

void call_input(struct call *call, const void *bytes, size_t length)
{
    call_require(call, !call->options.input, "this call takes no input option");
    call->options.input = bytes;
    call->options.input_bytes = length;
}

/* A stray word would end the options, and those after it would be taken for the command. */
static void add_options(struct call *call)
{
    const hf_options *options = &call->options;
    if (options->policy)
        call_word(call, "--policy=/dev/fd/%d", POLICY_FD);
    for (const char *const *flag = options->flags; flag && *flag; flag++)
        if (call_require(call, strncmp(*flag, "--", 2) == 0 && (*flag)[2],
                         "a flag and its value are one word, such as --memory=1G"))
            add(call, &call->words, *flag);
    if (options->timeout_ms)
        call_word(call, "--timeout=%" PRIu64 "ms", options->timeout_ms);
}

static int build_arguments(struct call *call, struct strings *arguments)
{
    char program[PATH_MAX];
    add_options(call);
    if (call->error.code || program_find(program, call->options.program, &call->error) < 0)
        return -call->error.code;
    add(call, arguments, program);
    for (size_t i = 0; i < call->words.count; i++)
        add(call, arguments, call->words.items[i]);
    if (call->operands.count > 0)
        add(call, arguments, "--");
    for (size_t i = 0; i < call->operands.count; i++)
        add(call, arguments, call->operands.items[i]);
    return -call->error.code;
}

static int cancelled(struct call *call)
{
    return fail_plainly(&call->error, ECANCELED, "the call was cancelled");
}

static int perform(struct call *call, struct child_outcome *outcome, size_t max_output_bytes)
{
    const hf_options *options = &call->options;
    auto_strings struct strings arguments = {0};
    if (build_arguments(call, &arguments) < 0)
        return -call->error.code;
    if (cancel_is_requested(options->cancel))
        return cancelled(call);
    struct child_request request = {
        .arguments = arguments.items,
        .environment = options->environment ? (char *const *)options->environment : environ,
        .folder = options->folder,
        .policy = options->policy,
        .input = options->input,
        .input_bytes = options->input_bytes,
        .max_output_bytes = max_output_bytes,
        .cancel_fd = call->must_finish ? -1 : cancel_fd(options->cancel),
    };
    return child_run(&request, outcome, &call->error);
}

/* Why holdfast gave no answer, in its own words if it had any. */
static int explain(struct call *call, const struct child_outcome *outcome)
{
    static const char prefix[] = "holdfast: ";
    const char *said = buffer_text(&outcome->complaints);
    if (outcome->cancelled)
        return cancelled(call);
    if (strncmp(said, prefix, sizeof prefix - 1) == 0)
        said += sizeof prefix - 1;
    size_t length = strlen(said);
    if (length > 0)
        return fail_plainly(&call->error, EIO, "%.*s", (int)length - (said[length - 1] == '\n'),
                            said);
    if (outcome->exit_code == EXIT_UNKNOWN)
        return fail_plainly(&call->error, EIO, "holdfast ended without an answer");
    return fail_plainly(&call->error, EIO, "holdfast ended with code %d and no answer",
                        outcome->exit_code);
}

static void outcome_free(struct child_outcome *outcome)
{
    buffer_free(&outcome->output);
    buffer_free(&outcome->complaints);
}

#define auto_outcome __attribute__((cleanup(outcome_free)))

/* The exit code is not consulted: it may be the command's, or unknown. */
int call_for_result(struct call *call, hf_result **result)
{
    auto_outcome struct child_outcome outcome = {0};
    hf_result *answer;
    call_word(call, "--json");
    int status = perform(call, &outcome, SIZE_MAX); /* the policy bounds a result */
    if (status < 0)
        return status;
    status = result_parse(&answer, &outcome.output);
    if (status < 0)
        return status == -ENOMEM ? out_of_memory(&call->error) : explain(call, &outcome);
    if (result)
        *result = answer;
    else
        hf_result_free(answer);
    return 0;
}

int call_for_bytes(struct call *call, struct buffer *bytes, size_t max_bytes)
{
    auto_outcome struct child_outcome outcome = {0};
    int status = perform(call, &outcome, max_bytes);
    if (status < 0)
        return status;
    bool failed =
        outcome.exit_code == EXIT_UNKNOWN ? outcome.complaints.length > 0 : outcome.exit_code != 0;
    if (failed || outcome.cancelled)
        return explain(call, &outcome);
    *bytes = outcome.output;
    outcome.output = (struct buffer){0};
    return 0;
}
