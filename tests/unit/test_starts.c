/* Whoever has handed a command over says that it has not begun only if that is certain. */
#include "unit.h"

#include "jail/jail.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_guest_that_is_lost_may_have_begun_its_command),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
