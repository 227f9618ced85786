#include "named/errand.h"

#include <signal.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "named/command.h"
#include "named/reach.h"

static int fail_with(const struct errand *errand, const struct outcome *outcome, const char *words,
                     struct error *error)
{
    const char *cause = words[0] ? words : json_text(outcome->result, "message");
    return refuse(error, "%s:%s: %s", errand->named->name, errand->path, cause);
}

static int receive(const struct errand *errand, int cancel, uint64_t deadline_ms,
                   struct answer *answer, struct fds *fds, struct error *error)
{
    struct pollfd watched[] = {{errand->connection, POLLIN, 0}, {cancel, POLLIN, 0}};
    int timeout_ms = deadline_ms == NEVER ? -1 : ms_until(deadline_ms);
    if (TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), timeout_ms)) == 0)
        return refuse_as(error, EAGAIN, "the sandbox is too busy to begin. Try again later");
    if (watched[1].revents)
        return refuse_as(error, ECANCELED, "the operation was cancelled");
    int status = channel_receive(errand->connection, answer, sizeof *answer, fds);
    if (status == -EPIPE)
        return fail_plainly(error, EPIPE, "the supervisor of %s was lost", errand->named->name);
    return status < 0 ? fail(error, -status, "cannot hear from the sandbox's supervisor") : 0;
}

int errand_start(struct errand *errand, struct named *named, const struct errand_request *request,
                 struct error *error)
{
    *errand = (struct errand){.named = named, .path = request->arguments[1], .connection = -1};
    signal(SIGPIPE, SIG_IGN);
    struct named_command command = {.arguments = request->arguments,
                                    .is_held = request->deadline_ms != NEVER};
    struct start_request start = {.is_errand = true, .has_control = request->has_control};
    auto_strings struct strings notices = {0};
    struct answer answer = {0};
    for (int attempt = 0; attempt < COMMAND_ATTEMPTS; attempt++) {
        close_fd(&errand->connection);
        errand->connection = command_send(named, &command, &start, &notices, error);
        if (errand->connection < 0)
            return errand->connection;
        int status = receive(errand, request->cancel, request->deadline_ms, &answer,
                             &errand->streams, error);
        if (status == -EPIPE)
            continue;
        /* From here on it may take effect, and the supervisor keeps its time. */
        if (status == 0 && answer.kind == ANSWER_TAKEN)
            status = receive(errand, request->cancel, NEVER, &answer, &errand->streams, error);
        if (status < 0 || (answer.kind == ANSWER_STARTED &&
                           errand->streams.count == STREAM_COUNT + (size_t)start.has_control))
            return status;
        if (answer.kind != ANSWER_RESULT)
            return refuse(error, "the sandbox %s cannot start a process", named->name);
        auto_outcome struct outcome outcome = command_outcome(&answer, &errand->streams);
        return fail_with(errand, &outcome, "", error);
    }
    return reach_give_up(named, error);
}

int errand_begin(struct errand *errand, struct named *named, const char *job, const char *path,
                 struct error *error)
{
    char *const arguments[] = {(char *)job, (char *)(path[0] ? path : "."), NULL};
    return errand_start(errand, named, &(struct errand_request){arguments, false, -1, NEVER},
                        error);
}

int errand_await(struct errand *errand, int cancel, struct outcome *outcome, struct error *error)
{
    for (;;) {
        struct answer answer = {0};
        auto_fds struct fds fds = {0};
        if (receive(errand, cancel, NEVER, &answer, &fds, error) < 0)
            return -error->code;
        if (answer.kind == ANSWER_ENDED)
            reach_send(errand->connection, &(struct call){.kind = CALL_CLOSE}, NULL);
        if (answer.kind == ANSWER_RESULT) {
            *outcome = command_outcome(&answer, &fds);
            return 0;
        }
    }
}

int errand_finish(struct errand *errand, int status, struct error *error)
{
    close_fd(&errand->streams.items[STDIN_FILENO]);
    close_fd(&errand->streams.items[STDOUT_FILENO]);
    auto_buffer struct buffer words = {0};
    read_all(errand->streams.items[STDERR_FILENO], &words, LAST_WORDS_BYTES);
    auto_outcome struct outcome outcome = {0};
    if (errand_await(errand, -1, &outcome, error) < 0)
        return -error->code;
    bool is_explained = status == 0 || status == -EPIPE || status == -EPROTO;
    if (outcome.exit_code != 0 && is_explained)
        return fail_with(errand, &outcome, buffer_text(&words), error);
    return status < 0 ? fail(error, -status, "cannot copy %s:%s", errand->named->name, errand->path)
                      : status;
}

void errand_close(struct errand *errand)
{
    fds_close(&errand->streams);
    close_fd(&errand->connection);
}
