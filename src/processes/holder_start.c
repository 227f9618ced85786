/* Has the warden start a holder's command. */
#include <fcntl.h>
#include <sys/ttydefaults.h>

#include "base/clock.h"
#include "base/json.h"
#include "named/reach.h"
#include "processes/holder.h"

enum {
    PLACE_PATIENCE_MS = 15000,
    START_PATIENCE_MS = 30000,
    /* The holder keeps them outside the sandbox's limits. They have the command's words twice. */
    HELD_DETAILS_BYTES_MAX = 1 << 20,
};

static const struct termios usual_settings = {
    .c_iflag = ICRNL | IXON | IUTF8,
    .c_oflag = OPOST | ONLCR,
    .c_cflag = CS8 | CREAD | B38400,
    .c_lflag = ISIG | ICANON | IEXTEN | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE,
    .c_cc = {[VINTR] = CINTR,
             [VQUIT] = CQUIT,
             [VERASE] = CERASE,
             [VKILL] = CKILL,
             [VEOF] = CEOF,
             [VMIN] = CMIN,
             [VSTART] = CSTART,
             [VSTOP] = CSTOP,
             [VSUSP] = CSUSP,
             [VREPRINT] = CREPRINT,
             [VDISCARD] = CDISCARD,
             [VWERASE] = CWERASE,
             [VLNEXT] = CLNEXT},
};

struct winsize size_asked(const struct order *details)
{
    return (struct winsize){.ws_row = (unsigned short)order_number(details, "rows", 0),
                            .ws_col = (unsigned short)order_number(details, "columns", 0)};
}

static struct start_request plan_streams(const struct holder *holder)
{
    const struct order *details = &holder->job->details;
    if (holder->has_terminal)
        return (struct start_request){
            .streams = {STREAM_TERMINAL, STREAM_TERMINAL, STREAM_TERMINAL},
            .settings = usual_settings,
            .size = size_asked(details),
        };
    return (struct start_request){
        .streams = {order_flag(details, "has_stdin") ? STREAM_PIPE : STREAM_NULL}};
}

static int take_streams(struct holder *holder, struct fds *streams, struct error *error)
{
    static const enum packet_kind kinds[] = {PACKET_STDOUT, PACKET_STDERR};
    size_t source_count = holder->has_terminal ? 1 : COUNT_OF(kinds);
    bool has_pipe = !holder->has_terminal && order_flag(&holder->job->details, "has_stdin");
    if (streams->count != has_pipe + source_count)
        return fail(error, EPROTO, "cannot take the command's streams");
    for (size_t i = 0; i < streams->count; i++)
        if (fcntl(streams->items[i], F_SETFL, O_NONBLOCK) < 0)
            return fail(error, errno, "cannot take the command's streams");
    if (has_pipe || holder->has_terminal) {
        holder->input = fcntl(streams->items[0], F_DUPFD_CLOEXEC, 0);
        if (holder->input < 0)
            return fail(error, errno, "cannot take the command's streams");
    }
    for (size_t i = 0; i < source_count; i++)
        holder->sources[i] =
            (struct source){move_fd(&streams->items[has_pipe + i]),
                            holder->has_terminal ? PACKET_TERMINAL : kinds[i], SIZE_MAX};
    return 0;
}

static int refuse_start(const struct holder *holder, const struct answer *answer,
                        const struct fds *fds, struct error *error)
{
    auto_outcome struct outcome outcome = command_outcome(answer, fds);
    const char *message = json_text(outcome.result, "message");
    struct report report = report_of(outcome.result);
    job_report(holder->job, &report);
    if (outcome_lost_sandbox(&outcome))
        return refuse_as(error, EHOSTDOWN, "%s", message);
    if (outcome_is(&outcome, "cause", cause_name(CAUSE_SANDBOX)))
        return fail_plainly(error, EIO, "%s", message);
    bool is_limit = outcome_is(&outcome, "cause", cause_name(CAUSE_LIMIT));
    return refuse_as(error, is_limit ? EAGAIN : EINVAL, "%s", message);
}

/* Until the command has a place, a client that goes takes it along. */
static int await_answer(const struct holder *holder, bool has_place, struct error *error)
{
    struct pollfd watched[] = {{holder->warden, POLLIN, 0},
                               {has_place ? -1 : holder->job->cancel, POLLIN, 0}};
    long count = TEMP_FAILURE_RETRY(
        poll(watched, COUNT_OF(watched), has_place ? START_PATIENCE_MS : PLACE_PATIENCE_MS));
    if (count < 0)
        return fail(error, errno, "cannot wait for the command");
    if (watched[0].revents)
        return 0;
    if (count > 0)
        return fail_plainly(error, ECANCELED, "the request was cancelled");
    if (has_place)
        return fail(error, ETIMEDOUT, "cannot start the command");
    return refuse_as(error, EAGAIN,
                     "the sandbox is running %d commands, which is all that it may, and none ended "
                     "within %d s",
                     RUNNING_MAX, PLACE_PATIENCE_MS / 1000);
}

/* Returns 1 once it runs, or 0 if the warden hung up without a word. */
static int await_start(struct holder *holder, struct error *error)
{
    for (bool has_place = false;; has_place = true) {
        struct answer answer;
        auto_fds struct fds fds = {0};
        if (await_answer(holder, has_place, error) < 0)
            return -error->code;
        int status = channel_receive(holder->warden, &answer, sizeof answer, &fds);
        if (status == -EPIPE)
            return has_place ? refuse_as(error, EHOSTDOWN, "the sandbox has stopped") : 0;
        if (status < 0)
            return fail(error, -status, "cannot hear from the sandbox's supervisor");
        if (answer.kind == ANSWER_RESULT)
            return refuse_start(holder, &answer, &fds, error);
        if (answer.kind == ANSWER_STARTED && take_streams(holder, &fds, error) < 0)
            return -error->code;
        if (answer.kind == ANSWER_ENDED)
            reach_send(holder->warden, &(struct call){.kind = CALL_CLOSE}, NULL);
        if (answer.kind == ANSWER_RUNNING) {
            holder->pid = (uint32_t)answer.value;
            return 1;
        }
    }
}

int holder_start(struct holder *holder, struct named *named, struct error *error)
{
    const struct order *details = &holder->job->details;
    auto_strings struct strings arguments = {0};
    auto_strings struct strings variables = {0};
    auto_strings struct strings notices = {0};
    if (details->bytes.length > HELD_DETAILS_BYTES_MAX)
        return refuse(error, "the process's arguments, variables, cwd and tag are too large. They "
                             "may have about 500 KiB in all; put more in a file");
    if (order_list(details, "argument", &arguments) < 0 ||
        order_list(details, "variable", &variables) < 0)
        return out_of_memory(error);
    if (arguments.count == 0)
        return refuse(error, "no command was given");
    struct named_command command = {
        .arguments = arguments.items,
        .variables = &variables,
        .folder = order_text(details, "folder"),
        .task_id = order_text(&holder->job->order, "task_id"),
        .timeout_ms = order_number(details, "timeout_ms", 0),
        .is_held = true,
    };
    holder->has_terminal = order_flag(details, "has_terminal");
    struct start_request start = plan_streams(holder);
    int status = command_check(named, &command, error);
    for (int attempt = 0; status == 0 && attempt < COMMAND_ATTEMPTS; attempt++) {
        close_fd(&holder->warden);
        holder->warden = command_send(named, &command, &start, &notices, error);
        status = holder->warden < 0 ? holder->warden : await_start(holder, error);
    }
    return status < 0 ? status : status == 0 ? reach_give_up(named, error) : 0;
}
