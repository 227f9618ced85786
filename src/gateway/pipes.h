/*
 * A few pipes through which bulk data goes from socket to socket without being copied. They are few
 * because the kernel counts their size against all the pipes of the same user.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    PIPE_BYTES = 1 << 20,
    PIPES_MAX = 4,
};

struct pipe {
    int ends[2];
    size_t length; /* of what is in it */
    bool is_taken;
};

/* NULL if none is free. */
struct pipe *pipe_take(void);

/* Drops what is still in it, and clears the pointer, which may be NULL. */
void pipe_give_back(struct pipe **pipe);
