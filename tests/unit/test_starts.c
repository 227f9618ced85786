/* Whoever has handed a command over says that it has not begun only if that is certain. */
#include "unit.h"

#include <sys/wait.h>

#include "base/clock.h"
#include "jail/jail.h"
#include "named/command.h"
#include "named/errand.h"
#include "named/protocol.h"

static int to_warden;

__typeof__(command_send) __wrap_command_send;

int __wrap_command_send(struct named *named, const struct named_command *command,
                        const struct start_request *start, struct strings *notices,
                        struct error *error)
{
    (void)named, (void)command, (void)start, (void)notices, (void)error;
    return move_fd(&to_warden);
}

/* In place of the streams comes `answer`, or without one a hang-up. */
static bool has_given_up(bool has_deputy, const struct message *answer)
{
    int ends[2];
    assert_int_equal(channel_pair(ends), 0);
    struct jail jail = JAIL_EMPTY;
    jail.channel = ends[0];
    jail.has_deputy = has_deputy;
    if (answer)
        assert_int_equal(channel_send(ends[1], answer, sizeof *answer, NULL), 0);
    close(ends[1]);
    assert_true(jail_await_streams(&jail, &(struct fds){0}, &(struct error){0}) < 0);
    close(ends[0]);
    return jail.has_given_up;
}

TEST(a_guest_that_is_lost_may_have_begun_its_command)
{
    const struct message failed = {.kind = MESSAGE_FAILED, .value = -1, .error.code = ENOMEM};
    assert_true(has_given_up(false, NULL));
    assert_true(has_given_up(false, &failed));
    assert_true(has_given_up(true, &failed));
    assert_false(has_given_up(true, NULL));
    assert_false(has_given_up(true, &(struct message){.kind = MESSAGE_GUEST_LOST, .value = EPIPE}));
}

/* Its deadline has passed, and the streams come later still. */
static int start_late_errand(bool is_taken)
{
    int ends[2];
    assert_int_equal(channel_pair(ends), 0);
    to_warden = ends[0];
    auto_close int warden = ends[1];
    struct answer answer = {.kind = ANSWER_TAKEN};
    pid_t child = is_taken && channel_send(warden, &answer, sizeof answer, NULL) == 0 ? fork() : -1;
    if (child == 0) {
        usleep(50000);
        answer.kind = ANSWER_STARTED;
        _exit(channel_send(warden, &answer, sizeof answer,
                           &(struct fds){{warden, warden, warden}, STREAM_COUNT}));
    }
    auto_errand struct errand errand;
    char *const arguments[] = {(char[]){"remove"}, (char[]){"file"}, NULL};
    struct errand_request request = {arguments, false, -1, now_ms()};
    int status = errand_start(&errand, &NAMED_EMPTY, &request, &(struct error){0});
    if (child > 0)
        waitpid(child, NULL, 0);
    return status;
}

TEST(an_errand_that_was_taken_is_not_told_to_try_again)
{
    assert_int_equal(start_late_errand(false), -EAGAIN);
    assert_int_equal(start_late_errand(true), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_guest_that_is_lost_may_have_begun_its_command),
        cmocka_unit_test(an_errand_that_was_taken_is_not_told_to_try_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
