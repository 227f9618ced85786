#include "named/command.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "named/reach.h"
#include "sandbox/secret_value.h"
#include "sandbox/supervise.h"
#include "sandbox/suspend.h"

struct attendant {
    struct relay relay;
    struct capture output[2];
    int connection;
    int signals;
    bool has_heard;
    bool is_turned_away; /* by a hang-up before any answer */
    bool has_told;       /* of the driver's reply */
    bool is_lost;
    struct outcome outcome;
};

static void add_word(struct buffer *words, enum word_key key, const char *text)
{
    if (!text)
        return;
    buffer_append(words, &(char){(char)key}, 1);
    buffer_append(words, text, strlen(text) + 1);
}

int command_send(struct named *named, const struct named_command *command,
                 const struct start_request *start, struct strings *notices, struct error *error)
{
    auto_buffer struct buffer words = {0};
    for (char *const *argument = command->arguments; *argument; argument++)
        add_word(&words, WORD_ARGUMENT, *argument);
    for (size_t i = 0; command->variables && i < command->variables->count; i++)
        add_word(&words, WORD_VARIABLE, command->variables->items[i]);
    add_word(&words, WORD_FOLDER, command->folder);
    add_word(&words, WORD_TASK_ID, command->task_id);
    auto_fds struct fds file = {{memory_file(&words)}, 1};
    if (file.items[0] < 0)
        return fail(error, -file.items[0], "cannot pass the command's arguments");
    struct call call = {.kind = command->cell ? CALL_CELL : CALL_COMMAND};
    if (command->cell)
        snprintf(call.command.context, sizeof call.command.context, "%s", command->cell->context);
    call.command.is_held = command->is_held;
    call.command.start = *start;
    call.command.timeout_ms = command->timeout_ms;
    int connection = reach_connect(named, notices, error);
    if (connection >= 0)
        reach_send(connection, &call, &file); /* A failure shows as a hang-up. */
    return connection;
}

struct outcome command_outcome(const struct answer *answer, const struct fds *fds)
{
    auto_buffer struct buffer text = {0};
    if (fds->count == 1)
        read_all(fds->items[0], &text, RECORD_BYTES_MAX);
    return (struct outcome){json_parse(buffer_text(&text), text.length, 0, NULL), answer->value,
                            answer->self_evident, answer->state_kept};
}

bool outcome_lost_sandbox(const struct outcome *outcome)
{
    return outcome_is(outcome, "cause", cause_name(CAUSE_SANDBOX)) &&
           (outcome_is(outcome, "status", status_name(STATUS_CANCELLED)) ||
            outcome_is(outcome, "status", status_name(STATUS_CRASHED)));
}

static void tell(const struct attendant *self, enum call_kind kind, int value)
{
    reach_send(self->connection, &(struct call){.kind = kind, .value = value}, NULL);
}

/* The command's time goes on meanwhile. */
static void suspend_with_command(struct attendant *self, bool whole_job)
{
    terminal_release(&self->relay.terminal);
    suspend_self(whole_job);
    terminal_pass_size(&self->relay.terminal);
    tell(self, CALL_SIGNAL, SIGCONT);
}

static void take_signal(struct attendant *self)
{
    int number = supervise_next_signal(self->signals);
    if (number == SIGWINCH)
        terminal_pass_size(&self->relay.terminal);
    else if (number)
        tell(self, supervise_cancels(number) ? CALL_CANCEL : CALL_SIGNAL, number);
    if (number == SIGTSTP)
        suspend_with_command(self, false);
}

static void close_command(struct attendant *self, bool is_natural)
{
    struct call call = {.kind = CALL_CLOSE};
    call.value = supervise_drain(&self->relay, self->signals, is_natural);
    call.testimony = *relay_testify(&self->relay);
    auto_fds struct fds open = {0};
    relay_hand_back(&self->relay, &open);
    reach_send(self->connection, &call, &open);
}

static void take_answer(struct attendant *self)
{
    struct answer answer;
    auto_fds struct fds fds = {0};
    int status = channel_receive(self->connection, &answer, sizeof answer, &fds);
    self->is_lost = status < 0;
    self->is_turned_away = status == -EPIPE && !self->has_heard;
    if (self->is_lost)
        return;
    self->has_heard = true;
    if (answer.kind == ANSWER_STARTED) {
        if (self->relay.cell)
            self->relay.cell->number = answer.value;
        self->is_lost = relay_open(&self->relay, &fds, self->output) < 0;
    } else if (answer.kind == ANSWER_STOPPED && self->relay.terminal.is_raw) {
        bool typed = self->relay.feed.saw_suspend_key;
        self->relay.feed.saw_suspend_key = false;
        suspend_with_command(self, typed);
    } else if (answer.kind == ANSWER_ENDED) {
        close_command(self, answer.value);
    } else if (answer.kind == ANSWER_RESULT) {
        self->outcome = command_outcome(&answer, &fds);
        self->is_lost = !self->outcome.result;
    }
}

static void attend(struct attendant *self)
{
    const struct cell *cell = self->relay.cell;
    if (self->signals < 0)
        self->signals = supervise_take_signals();
    self->is_lost = self->signals < 0;
    while (!self->is_lost && !self->outcome.result) {
        struct pollfd watched[2 + RELAY_WATCHED] = {{self->signals, POLLIN, 0},
                                                    {self->connection, POLLIN, 0}};
        self->is_lost = !relay_wait(&self->relay, watched, 2, NEVER);
        if (cell && cell->reply.is_complete && !self->has_told) {
            tell(self, CALL_ANSWERED, cell->reply.exit_code);
            self->has_told = true;
        }
        if (watched[0].revents)
            take_signal(self);
        if (watched[1].revents)
            take_answer(self);
    }
}

static struct outcome outcome_of_loss(const struct named *named)
{
    struct result result;
    result_init(&result);
    memcpy(result.id, named->id, sizeof result.id);
    result_note_risk(&result, &named->policy, risk_of_lasting(&named->policy));
    result.signal = SIGKILL;
    result.own_exit_code = EXIT_SIGNAL_BASE + SIGKILL;
    result_set(&result, STATUS_CRASHED, CAUSE_SANDBOX,
               "The sandbox's supervisor was lost, and the command with it. Its files are kept.");
    return outcome_of(&result);
}

int command_check(const struct named *named, const struct named_command *command,
                  struct error *error)
{
    const struct secrets *secrets = &named->policy.network.secrets;
    const struct secrets *urls = &named->policy.network.databases.sources;
    char *const *variables = command->variables ? command->variables->items : NULL;
    if (secrets_check_words(secrets, command->arguments, error) < 0 ||
        secrets_check_words(urls, command->arguments, error) < 0 ||
        secrets_check_words(urls, variables, error) < 0)
        return -error->code;
    return secrets_check_words(secrets, variables, error);
}

static int run(struct attendant *self, struct named *named, const struct named_command *command,
               struct strings *notices, struct error *error)
{
    if (command_check(named, command, error) < 0)
        return -error->code;
    for (int attempt = 0; attempt == 0 || self->is_turned_away; attempt++) {
        if (attempt == COMMAND_ATTEMPTS)
            return reach_give_up(named, error);
        self->is_turned_away = false;
        close_fd(&self->connection);
        self->connection = command_send(named, command, &self->relay.request, notices, error);
        if (self->connection < 0)
            return self->connection;
        attend(self);
    }
    if (self->is_lost) {
        close_fd(&self->connection);
        supervise_drain(&self->relay, self->signals, false);
        self->outcome = outcome_of_loss(named);
    }
    return 0;
}

struct outcome named_execute(struct named *named, const struct named_command *command)
{
    struct attendant self = {.connection = -1, .signals = -1};
    self.output[0].limit = self.output[1].limit = command->output_bytes;
    relay_plan(&self.relay, command->output, command->cell);
    self.relay.owner = command->owner;
    auto_strings struct strings notices = {0};
    struct error error;
    if (run(&self, named, command, &notices, &error) < 0)
        self.outcome = outcome_of_error(named->id, &error);
    relay_close(&self.relay);
    close_fd(&self.connection);
    if (self.signals >= 0)
        supervise_return_signals(&self.signals, true);
    self.outcome.result = result_with_streams(self.outcome.result, self.output);
    outcome_add_notices(&self.outcome, &notices);
    if (command->cell)
        outcome_add_reply(&self.outcome, &command->cell->reply);
    capture_free(&self.output[0]);
    capture_free(&self.output[1]);
    return self.outcome;
}
