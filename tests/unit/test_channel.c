#include "unit.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/scope.h"
#include "base/sockets.h"

#define CHANNEL_TEST(name) cmocka_unit_test_setup_teardown(name, open_ends, close_ends)

static int ends[2];

static int open_ends(__attribute__((unused)) void **state)
{
    return channel_pair(ends);
}

static int close_ends(__attribute__((unused)) void **state)
{
    close_fd(&ends[0]);
    close_fd(&ends[1]);
    return 0;
}

static void send_number(int channel, int number, const struct fds *fds)
{
    assert_int_equal(channel_send(channel, &number, sizeof number, fds), 0);
}

/* The number that was sent, or a negative errno. */
static int receive_number(struct fds *fds)
{
    int number;
    int status = channel_receive(ends[1], &number, sizeof number, fds);
    return status < 0 ? status : number;
}

static int lowest_free_fd(void)
{
    auto_close int fd = eventfd(0, EFD_CLOEXEC);
    return fd;
}

TEST(descriptors_arrive_in_order_and_close_on_exec)
{
    for (unsigned count = 0; count <= CHANNEL_FDS_MAX; count++) {
        auto_fds struct fds sent = {0};
        auto_fds struct fds received = {0};
        for (unsigned i = 0; i < count; i++)
            sent.items[sent.count++] = eventfd(i + 1, EFD_CLOEXEC);
        send_number(ends[0], 7, &sent);
        assert_int_equal(receive_number(&received), 7);
        assert_int_equal(received.count, count);
        for (unsigned i = 0; i < count; i++) {
            eventfd_t value;
            assert_int_equal(eventfd_read(received.items[i], &value), 0);
            assert_int_equal(value, i + 1);
            assert_int_equal(fcntl(received.items[i], F_GETFD), FD_CLOEXEC);
        }
    }
}

TEST(a_message_of_another_size_is_dropped_with_its_descriptors)
{
    const char bytes[2 * sizeof(int)] = {0};
    const size_t sizes[] = {1, sizeof(int) - 1, sizeof(int) + 1, sizeof bytes};
    const struct fds sent = {{STDERR_FILENO}, 1};
    int free_before = lowest_free_fd();
    struct fds received;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_int_equal(channel_send(ends[0], bytes, sizes[i], &sent), 0);
        assert_int_equal(receive_number(&received), -EPROTO);
        assert_int_equal(received.count, 0);
        assert_int_equal(lowest_free_fd(), free_before);
    }
    send_number(ends[0], 7, NULL);
    assert_int_equal(receive_number(&received), 7);
}

TEST(an_empty_message_leaks_no_descriptor)
{
    int free_before = lowest_free_fd();
    struct fds received;
    assert_int_equal(channel_send(ends[0], "", 0, &(struct fds){{STDERR_FILENO}, 1}), 0);
    assert_true(receive_number(&received) < 0);
    assert_int_equal(lowest_free_fd(), free_before);
}

TEST(too_many_descriptors_are_all_dropped)
{
    int fds[CHANNEL_FDS_MAX + 1];
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fds[i] = STDERR_FILENO;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof fds)];
    } control = {.bytes = {0}};
    control.header.cmsg_len = CMSG_LEN(sizeof fds);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), fds, sizeof fds);
    const struct msghdr message = {
        .msg_iov = &(struct iovec){&(int){7}, sizeof(int)},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    assert_int_equal(sendmsg(ends[0], &message, 0), sizeof(int));

    int free_before = lowest_free_fd();
    struct fds received;
    assert_int_equal(receive_number(&received), -EMFILE);
    assert_int_equal(lowest_free_fd(), free_before);
}

TEST(last_words_arrive_from_a_peer_that_left_mail_unread)
{
    send_number(ends[1], 1, NULL);
    send_number(ends[0], 2, NULL);
    close_fd(&ends[0]);
    struct fds received;
    assert_int_equal(receive_number(&received), 2);
    assert_int_equal(receive_number(&received), -EPIPE);
}

TEST(sending_to_a_closed_end_is_an_error_and_no_signal)
{
    close_fd(&ends[1]);
    assert_int_equal(channel_send(ends[0], "x", 1, NULL), -EPIPE);
}

TEST(a_peer_that_does_not_read_is_given_up)
{
    int status = 0;
    int sent = 0;
    for (; status == 0 && sent < 100000; sent++)
        status = channel_send_within(ends[0], &sent, sizeof sent, NULL, 1);
    assert_int_equal(status, -ETIMEDOUT);
    struct fds none = {0};
    assert_int_equal(receive_number(&none), 0);
    assert_int_equal(channel_receive(ends[0], &sent, sizeof sent, &none), -EPIPE);
}

TEST(an_accept_that_lacks_a_descriptor_rests_and_loses_no_caller)
{
    auto_close int listener = socket_open(AF_UNIX, SOCK_STREAM);
    auto_close int caller = socket_open(AF_UNIX, SOCK_STREAM);
    union socket_address name = {.any.sa_family = AF_UNIX};
    socklen_t size = sizeof name;
    assert_int_equal(bind(listener, &name.any, sizeof(sa_family_t)), 0); /* The kernel names it. */
    assert_int_equal(listen(listener, 1) | getsockname(listener, &name.any, &size), 0);
    assert_int_equal(connect(caller, &name.any, size), 0);
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
    uint64_t began_ms = now_ms();
    int refusal = socket_accept(listener, 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_true(refusal == -EMFILE && now_ms() - began_ms >= 10);
    auto_close int accepted = socket_accept(listener, 0);
    assert_true(accepted >= 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHANNEL_TEST(descriptors_arrive_in_order_and_close_on_exec),
        CHANNEL_TEST(a_message_of_another_size_is_dropped_with_its_descriptors),
        CHANNEL_TEST(an_empty_message_leaks_no_descriptor),
        CHANNEL_TEST(too_many_descriptors_are_all_dropped),
        CHANNEL_TEST(last_words_arrive_from_a_peer_that_left_mail_unread),
        CHANNEL_TEST(sending_to_a_closed_end_is_an_error_and_no_signal),
        CHANNEL_TEST(a_peer_that_does_not_read_is_given_up),
        cmocka_unit_test(an_accept_that_lacks_a_descriptor_rests_and_loses_no_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
