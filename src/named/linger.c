#include "named/linger.h"

#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/scope.h"

enum {
    REST_MS = 5
};

static void close_at(struct lingerers *linger, size_t index)
{
    close(linger->items[index].fd);
    memmove(linger->items + index, linger->items + index + 1,
            (--linger->count - index) * sizeof *linger->items);
}

void linger_add(struct lingerers *linger, int fd, uint32_t owner)
{
    for (size_t i = 0; linger->count == LINGERING_MAX && i < LINGERING_MAX; i++)
        if (!linger->items[i].owner)
            close_at(linger, i);
    if (linger->count == LINGERING_MAX || fcntl(fd, F_SETFL, O_NONBLOCK) < 0) {
        close_fd(&fd);
        return;
    }
    linger->items[linger->count].fd = fd;
    linger->items[linger->count++].owner = owner;
}

void linger_drop(struct lingerers *linger, uint32_t owner)
{
    for (size_t i = linger->count; i-- > 0;)
        if (!owner || linger->items[i].owner == owner)
            close_at(linger, i);
}

size_t linger_watch(const struct lingerers *linger, struct pollfd *watched)
{
    size_t count = now_ms() < linger->rest_until_ms ? 0 : linger->count;
    for (size_t i = 0; i < count; i++)
        watched[i] = (struct pollfd){.fd = linger->items[i].fd, .events = POLLIN};
    return count;
}

void linger_advance(struct lingerers *linger, const struct pollfd *watched, size_t count)
{
    for (size_t i = count; i-- > 0;) {
        if (!watched[i].revents)
            continue;
        char dropped[65536];
        ssize_t length = read(linger->items[i].fd, dropped, sizeof dropped);
        if (length == 0 || (length < 0 && errno != EAGAIN))
            close_at(linger, i);
        else
            linger->rest_until_ms = now_ms() + REST_MS;
    }
}
