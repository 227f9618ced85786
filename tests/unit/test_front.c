/* A connection's process ends when the server takes its place away, by closing its link. */
#include "unit.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "cluster/trust.h"
#include "front/front.h"

#define REQUEST "GET /nothing HTTP/1.1\r\nHost: localhost\r\n\r\n"

enum {
    PATIENCE_MS = 10000
};

struct scene {
    struct client client;
    int clients_end;
    int servers_end;
};

/* The client has sent all that it will. */
static struct scene scene_with(const char *sent, bool has_place)
{
    int wire[2];
    int link[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, wire), 0);
    assert_int_equal(channel_pair(link), 0);
    assert_int_equal(write_all(wire[1], sent, strlen(sent)), 0);
    assert_int_equal(shutdown(wire[1], SHUT_WR), 0);
    if (!has_place)
        close_fd(&link[1]);
    return (struct scene){
        {.fd = wire[0], .server = link[0], .patience_ms = PATIENCE_MS}, wire[1], link[1]};
}

static void scene_close(struct scene *scene)
{
    close_fd(&scene->client.server);
    close_fd(&scene->clients_end);
    close_fd(&scene->servers_end);
}

static int count_replies(bool has_place)
{
    static const struct front front;
    struct scene scene = scene_with(REQUEST REQUEST REQUEST, has_place);
    auto_buffer struct buffer replies = {0};
    serve_client(&front, &scene.client);
    assert_int_equal(read_all(scene.clients_end, &replies, 65536), 0);
    scene_close(&scene);
    int count = 0;
    for (const char *at = buffer_text(&replies); (at = strstr(at, "HTTP/1.1 404 ")); at++)
        count++;
    return count;
}

TEST(requests_sent_ahead_do_not_keep_a_lost_place)
{
    assert_int_equal(count_replies(true), 3);
    assert_int_equal(count_replies(false), 1);
}

static int count_unread_after_closing(bool has_place)
{
    struct scene scene = scene_with("rest", has_place);
    auto_close int copy = fcntl(scene.client.fd, F_DUPFD_CLOEXEC, 0);
    int unread = -1;
    scene.client.has_ended_reply = scene.client.must_close = true;
    client_close(&scene.client);
    assert_int_equal(ioctl(copy, FIONREAD, &unread), 0);
    scene_close(&scene);
    return unread;
}

TEST(lingering_does_not_keep_a_lost_place)
{
    assert_int_equal(count_unread_after_closing(true), 0);
    assert_int_equal(count_unread_after_closing(false), strlen("rest"));
}

static void *shake_hands(void *tls)
{
    return SSL_connect(tls) == 1 ? tls : NULL;
}

/* What a read that is past its deadline makes of one byte behind so many changes of key. */
static int read_behind_key_updates(int count)
{
    struct error error;
    struct trust trust;
    auto_order struct order briefing = {0};
    order_add(&briefing, "cluster-keys", "a key for the tests that is long enough");
    assert_int_equal(trust_prepare(&trust, &briefing, &error), 0);
    int wire[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, wire), 0);
    assert_int_equal(fcntl(wire[0], F_SETFL, O_NONBLOCK), 0);
    struct client client = {.fd = wire[0], .server = -1, .patience_ms = PATIENCE_MS};
    SSL *far = SSL_new(trust.dialling);
    pthread_t thread;
    assert_true(SSL_set_fd(far, wire[1]));
    assert_int_equal(pthread_create(&thread, NULL, shake_hands, far), 0);
    assert_int_equal(client_start_tls(&client, trust.answering, &error), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    for (int i = 0; i < count; i++)
        assert_true(SSL_key_update(far, SSL_KEY_UPDATE_NOT_REQUESTED) &&
                    SSL_do_handshake(far) == 1);
    assert_int_equal(SSL_write(far, "x", 1), 1);
    int outcome = client_read(&client, &client.in, now_ms(), &error);
    client_close(&client);
    SSL_free(far);
    close(wire[1]);
    trust_free(&trust);
    return outcome;
}

TEST(changes_of_key_do_not_put_off_a_deadline)
{
    assert_int_equal(read_behind_key_updates(2), 1);
    assert_int_equal(read_behind_key_updates(30), -ETIMEDOUT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_sent_ahead_do_not_keep_a_lost_place),
        cmocka_unit_test(lingering_does_not_keep_a_lost_place),
        cmocka_unit_test(changes_of_key_do_not_put_off_a_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
