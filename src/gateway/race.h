/* Connects to whichever of a host's addresses answers first, trying one more every 250 ms. */
#pragma once

#include "gateway/waker.h"
#include "policy/address.h"

enum {
    ADDRESSES_MAX = 8
};

struct addresses {
    struct address items[ADDRESSES_MAX];
    size_t count;
};

/* Set `addresses` and `port`; the rest starts as zero. */
struct race {
    struct addresses addresses;
    uint16_t port;
    struct attempt {
        int fd;
        struct event *event;
    } attempts[ADDRESSES_MAX];
    size_t started;
    uint64_t next_start_ms;
    int failure;
};

/* Starts the next attempt on a socket from elsewhere, which it takes. */
void race_enter(struct race *race, int fd);

/* Returns the winner's socket, -EINPROGRESS, or why none has won. */
int race_advance(struct race *race, struct waker *waker);

/* Gives up the attempts that are still going, and leaves zero. */
void race_end(struct race *race);
