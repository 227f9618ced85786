#include "devtools/door.h"

#include <netinet/tcp.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/sockets.h"
#include "devtools/handshake.h"

enum {
    HEAD_PATIENCE_SECONDS = 5,
    HEAD_PIECE_BYTES = 8192,
};

int door_open(struct door *door, struct error *error)
{
    union socket_address where = {
        .ipv4 = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof where;
    for (size_t i = 0; i < STRANGERS_MAX; i++)
        door->strangers[i].fd = -1;
    if (random_word(door->token, DEVTOOLS_TOKEN_LENGTH) < 0)
        return fail(error, errno, "cannot get random bytes");
    door->listener = socket_open(AF_INET, SOCK_STREAM);
    /* A connection is then accepted with its head, so a holder's never waits among strangers. */
    if (door->listener < 0 ||
        setsockopt(door->listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){1}, sizeof(int)) < 0 ||
        socket_serve(door->listener, &where) < 0 ||
        getsockname(door->listener, &where.any, &size) < 0)
        return fail(error, errno, "cannot listen on 127.0.0.1");
    door->port = ntohs(where.ipv4.sin_port);
    return 0;
}

bool read_more(int fd, struct buffer *in, size_t most)
{
    char *room = buffer_room(in, most);
    ssize_t count = room ? read(fd, room, most) : 0;
    if (count > 0)
        buffer_extend(in, (size_t)count);
    return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

static void turn_away(struct stranger *stranger)
{
    close_fd(&stranger->fd);
    buffer_free(&stranger->in);
    http_reader_free(&stranger->reader);
    *stranger = (struct stranger){.fd = -1};
}

static void hear(const struct door *door, struct stranger *stranger, struct router *router,
                 int sockets[CLIENTS_MAX])
{
    bool is_open = read_more(stranger->fd, &stranger->in, HEAD_PIECE_BYTES);
    enum http_progress progress =
        is_open ? http_read_head(&stranger->reader, &stranger->in) : HTTP_BAD;
    if (progress == HTTP_MORE)
        return;
    auto_buffer struct buffer answer = {0};
    struct devtools_client *client = router_vacancy(router);
    bool is_admitted = handshake_answer(progress == HTTP_DONE ? &stranger->reader.head : NULL,
                                        door->token, client != NULL, &answer);
    /* A new socket has room for so little. */
    if (write(stranger->fd, buffer_text(&answer), answer.length) == (ssize_t)answer.length &&
        is_admitted && client) {
        buffer_append(&client->in, buffer_text(&stranger->in), stranger->in.length);
        sockets[client - router->clients] = move_fd(&stranger->fd);
        router_admit(router, client);
    }
    turn_away(stranger);
}

/* A free place has no deadline, so it comes before the oldest. */
static struct stranger *make_room(struct door *door)
{
    struct stranger *oldest = door->strangers;
    for (size_t i = 1; i < STRANGERS_MAX; i++)
        if (door->strangers[i].deadline_ms < oldest->deadline_ms)
            oldest = &door->strangers[i];
    turn_away(oldest);
    return oldest;
}

uint64_t door_watch(const struct door *door, struct pollfd *watched)
{
    uint64_t due = NEVER;
    for (size_t i = 0; i < STRANGERS_MAX; i++) {
        const struct stranger *stranger = &door->strangers[i];
        watched[i] = (struct pollfd){.fd = stranger->fd, .events = POLLIN};
        due = stranger->fd < 0 ? due : smaller(due, stranger->deadline_ms);
    }
    watched[STRANGERS_MAX] = (struct pollfd){.fd = door->listener, .events = POLLIN};
    return due;
}

void door_advance(struct door *door, const struct pollfd *watched, struct router *router,
                  int sockets[CLIENTS_MAX])
{
    uint64_t now = now_ms();
    for (size_t i = 0; i < STRANGERS_MAX; i++) {
        struct stranger *stranger = &door->strangers[i];
        if (watched[i].revents)
            hear(door, stranger, router, sockets);
        if (stranger->fd >= 0 && now >= stranger->deadline_ms)
            turn_away(stranger);
    }
    /* A few at a time, so that a flood leaves the clients their turn. */
    for (int i = 0; watched[STRANGERS_MAX].revents && i < STRANGERS_MAX / 4; i++) {
        int fd = socket_accept(door->listener, SOCK_NONBLOCK);
        if (fd < 0)
            return;
        struct stranger *stranger = make_room(door);
        stranger->fd = fd;
        stranger->deadline_ms = now + (uint64_t)HEAD_PATIENCE_SECONDS * 1000;
        http_reader_start(&stranger->reader, HTTP_READ_REQUEST);
        hear(door, stranger, router, sockets);
    }
}
