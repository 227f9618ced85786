#include "gateway/ingress.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/channel.h"
#include "gateway/closing.h"
#include "gateway/tunnel.h"

static void connect_inside(struct session *session);

static void ask_for_socket(struct session *session, int family)
{
    static const struct address ipv6_loopback = {.bytes[15] = 1};
    race_end(&session->upstream.race);
    session->upstream.race = (struct race){
        .addresses = {{family == AF_INET ? address_of_ipv4("\x7f\0\0\1") : ipv6_loopback}, 1},
        .port = session->to.port,
    };
    session->wanted_family = family;
    if (channel_send(session->gateway->supply, &family, sizeof family, NULL) < 0)
        close_abruptly(session);
    else
        session_go(session, connect_inside);
}

static void connect_inside(struct session *session)
{
    struct race *race = &session->upstream.race;
    int fd = session->wanted_family ? -EINPROGRESS : race_advance(race, &session->waker);
    if (fd == -EINPROGRESS && !session_has_waited(session, OPENING_PATIENCE_MS))
        return;
    /* A server that was told to listen on "localhost" may have chosen ::1 alone. */
    if (fd == -ECONNREFUSED && address_is_ipv4(race->addresses.items)) {
        ask_for_socket(session, AF_INET6);
    } else if (fd >= 0 && stream_open(&session->inside, fd, &session->waker)) {
        char target[32];
        snprintf(target, sizeof target, "published port %u", session->to.port);
        session_count(session, target);
        session_go(session, tunnel_step);
    } else {
        close_abruptly(session);
    }
}

void ingress_begin(struct gateway *gateway, int fd, uint16_t port)
{
    struct session *session = session_new(gateway, fd, true);
    if (!session)
        return;
    session->to.port = port;
    ask_for_socket(session, AF_INET);
    session_advance(session);
}

bool ingress_take_socket(struct gateway *gateway)
{
    int family;
    auto_fds struct fds fds = {0};
    int status = channel_receive(gateway->supply, &family, sizeof family, &fds);
    struct session *session;
    struct session *oldest = NULL;
    LIST_FOREACH(session, &gateway->sessions, link)
    if (status == 0 && session->step == connect_inside && session->wanted_family == family)
        oldest = session;
    if (oldest) {
        oldest->wanted_family = 0;
        race_enter(&oldest->upstream.race, fds.count ? fds.items[--fds.count] : -EMFILE);
        session_advance(oldest);
    }
    return status != -EPIPE;
}
