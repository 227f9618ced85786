#include "gateway/waker.h"

#include "base/clock.h"

static void on_event(evutil_socket_t fd, short what, void *argument)
{
    struct waker *waker = argument;
    (void)fd;
    if (what & EV_TIMEOUT)
        waker->due_ms = NEVER;
    waker->wake(waker->owner);
}

bool waker_start(struct waker *waker, struct event_base *events, void (*wake)(void *), void *owner)
{
    *waker = (struct waker){events, wake, owner, evtimer_new(events, on_event, waker), NEVER};
    return waker->timer != NULL;
}

static void wake_by(struct waker *waker, uint64_t deadline_ms, int wait_ms)
{
    if (deadline_ms >= waker->due_ms)
        return;
    waker->due_ms = deadline_ms;
    event_add(waker->timer, &(struct timeval){wait_ms / 1000, wait_ms % 1000 * 1000L});
}

bool waker_is_past(struct waker *waker, uint64_t deadline_ms)
{
    int wait_ms = ms_until(deadline_ms);
    if (wait_ms > 0)
        wake_by(waker, deadline_ms, wait_ms);
    return wait_ms == 0;
}

void waker_soon(struct waker *waker)
{
    wake_by(waker, 0, 0);
}

struct event *waker_await_writable(struct waker *waker, int fd)
{
    struct event *event = event_new(waker->events, fd, EV_WRITE, on_event, waker);
    if (event && event_add(event, NULL) < 0)
        event_drop(&event);
    return event;
}

void waker_stop(struct waker *waker)
{
    event_drop(&waker->timer);
}

void event_drop(struct event **event)
{
    if (*event)
        event_free(*event);
    *event = NULL;
}
