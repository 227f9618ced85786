#include "named/errand.h"

#include <signal.h>

#include "base/io.h"
#include "base/json.h"
#include "named/command.h"
#include "named/reach.h"

static int fail_with(const struct errand *errand, const struct answer *answer,
                     const struct fds *fds, const char *words, struct error *error)
{
    auto_outcome struct outcome outcome = command_outcome(answer, fds);
    const char *cause = words[0] ? words : json_text(outcome.result, "message");
    return refuse(error, "%s:%s: %s", errand->named->name, errand->path, cause);
}

int errand_begin(struct errand *errand, struct named *named, const char *job, const char *path,
                 struct error *error)
{
    *errand = (struct errand){.named = named, .path = path, .connection = -1};
    signal(SIGPIPE, SIG_IGN);
    struct named_command command = {
        .arguments = (char *const[]){(char *)job, (char *)(path[0] ? path : "."), NULL}};
    auto_strings struct strings notices = {0};
    struct answer answer = {0};
    for (int attempt = 0; attempt < COMMAND_ATTEMPTS; attempt++) {
        close_fd(&errand->connection);
        errand->connection = command_send(
            named, &command, &(struct start_request){.is_errand = true}, &notices, error);
        if (errand->connection < 0)
            return errand->connection;
        if (channel_receive(errand->connection, &answer, sizeof answer, &errand->streams) < 0)
            continue;
        if (answer.kind == ANSWER_STARTED && errand->streams.count == STREAM_COUNT)
            return 0;
        return answer.kind == ANSWER_RESULT
                   ? fail_with(errand, &answer, &errand->streams, "", error)
                   : refuse(error, "the sandbox %s cannot start a process", named->name);
    }
    return reach_give_up(named, error);
}

int errand_finish(struct errand *errand, int status, struct error *error)
{
    close_fd(&errand->streams.items[STDIN_FILENO]);
    close_fd(&errand->streams.items[STDOUT_FILENO]);
    auto_buffer struct buffer words = {0};
    read_all(errand->streams.items[STDERR_FILENO], &words, LAST_WORDS_BYTES);
    struct answer answer = {0};
    auto_fds struct fds fds = {0};
    while (answer.kind != ANSWER_RESULT) {
        if (channel_receive(errand->connection, &answer, sizeof answer, &fds) < 0)
            return fail_plainly(error, EPIPE, "the supervisor of %s was lost", errand->named->name);
        if (answer.kind == ANSWER_ENDED)
            reach_send(errand->connection, &(struct call){.kind = CALL_CLOSE}, NULL);
    }
    bool is_explained = status == 0 || status == -EPIPE || status == -EPROTO;
    if (answer.value != 0 && is_explained)
        return fail_with(errand, &answer, &fds, buffer_text(&words), error);
    return status < 0 ? fail(error, -status, "cannot copy %s:%s", errand->named->name, errand->path)
                      : status;
}

void errand_close(struct errand *errand)
{
    fds_close(&errand->streams);
    close_fd(&errand->connection);
}
