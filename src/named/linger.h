/* Reads and drops what processes in the background print, so that they neither block nor die. */
#pragma once

#include <poll.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LINGERING_MAX = 256
};

struct lingerers {
    struct {
        int fd;
        uint32_t owner;
    } items[LINGERING_MAX];
    size_t count;
    uint64_t rest_until_ms; /* This runs outside the limits, so a flood must not keep it busy. */
};

/* Takes the descriptor. With no room left, the oldest stream of no owner is closed. */
void linger_add(struct lingerers *linger, int fd, uint32_t owner);

/* Closes the streams that were added with this number, or with 0 all. */
void linger_drop(struct lingerers *linger, uint32_t owner);

/* Fills in up to LINGERING_MAX entries, and returns how many. */
size_t linger_watch(const struct lingerers *linger, struct pollfd *watched);

/* Nothing may have been added or dropped since linger_watch. */
void linger_advance(struct lingerers *linger, const struct pollfd *watched, size_t count);
