/*
 * Calls one function whenever something that it waits for may have happened. That function looks
 * at everything again, so an extra call does no harm, and no callback carries any state.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

struct waker {
    struct event_base *events;
    void (*wake)(void *owner); /* may free the owner, and this with it */
    void *owner;
    struct event *timer;
    uint64_t due_ms;
};

/* The waker must not move afterwards. */
bool waker_start(struct waker *waker, struct event_base *events, void (*wake)(void *), void *owner);

/* If the deadline is still to come, the owner is woken when it does. */
bool waker_is_past(struct waker *waker, uint64_t deadline_ms);

/* Wakes the owner after everyone else has had a turn. */
void waker_soon(struct waker *waker);

/* Wakes the owner once, when the socket can be written. Returns NULL without memory. */
struct event *waker_await_writable(struct waker *waker, int fd);

void waker_stop(struct waker *waker);

/* event_free, which takes NULL too and clears the pointer. */
void event_drop(struct event **event);
