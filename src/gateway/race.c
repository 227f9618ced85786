#include "gateway/race.h"

#include <poll.h>

#include "base/clock.h"
#include "base/sockets.h"

enum {
    HEAD_START_MS = 250
};

static void give_up(struct race *race, struct attempt *attempt, int code)
{
    /* A refusal tells more than that this machine has no route of the other family. */
    if (race->failure != ECONNREFUSED)
        race->failure = code;
    event_drop(&attempt->event);
    close_fd(&attempt->fd);
    race->next_start_ms = 0;
}

void race_enter(struct race *race, int fd)
{
    union socket_address where =
        socket_address_of(race->addresses.items[race->started].bytes, race->port);
    struct attempt *attempt = &race->attempts[race->started++];
    *attempt = (struct attempt){.fd = fd};
    race->next_start_ms = now_ms() + HEAD_START_MS;
    if (fd < 0) {
        give_up(race, attempt, -fd);
        return;
    }
    socket_tune_for_relay(fd);
    if (connect(fd, &where.any, socket_address_size(&where)) < 0 && errno != EINPROGRESS)
        give_up(race, attempt, errno);
}

static bool has_connected(struct race *race, struct attempt *attempt, struct waker *waker)
{
    struct pollfd state = {.fd = attempt->fd, .events = POLLOUT};
    if (poll(&state, 1, 0) <= 0) {
        if (!attempt->event && !(attempt->event = waker_await_writable(waker, attempt->fd)))
            give_up(race, attempt, ENOMEM);
        return false;
    }
    /* A server may answer and reset before we look. Its answer comes before the error. */
    if (!(state.revents & POLLERR) || recv(attempt->fd, &(char){0}, 1, MSG_PEEK) >= 0)
        return true;
    give_up(race, attempt, errno);
    return false;
}

int race_advance(struct race *race, struct waker *waker)
{
    for (;;) {
        bool is_going = false;
        for (struct attempt *one = race->attempts; one < race->attempts + race->started; one++) {
            if (one->fd >= 0 && has_connected(race, one, waker)) {
                event_drop(&one->event);
                return move_fd(&one->fd);
            }
            is_going |= one->fd >= 0;
        }
        if (race->started == race->addresses.count)
            return is_going ? -EINPROGRESS : -race->failure;
        if (!waker_is_past(waker, race->next_start_ms))
            return -EINPROGRESS;
        bool is_ipv4 = address_is_ipv4(&race->addresses.items[race->started]);
        race_enter(race, socket_open(is_ipv4 ? AF_INET : AF_INET6, SOCK_STREAM));
    }
}

void race_end(struct race *race)
{
    for (size_t i = 0; i < race->started; i++)
        give_up(race, &race->attempts[i], ECANCELED);
    *race = (struct race){0};
}
