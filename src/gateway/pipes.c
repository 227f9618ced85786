#include "gateway/pipes.h"

#include <fcntl.h>

#include "base/scope.h"

/* A descriptor of 0 marks one that is not open: that number is taken by stdin. */
static struct pipe pipes[PIPES_MAX];

struct pipe *pipe_take(void)
{
    struct pipe *pipe = pipes;
    while (pipe < pipes + PIPES_MAX && pipe->is_taken)
        pipe++;
    if (pipe == pipes + PIPES_MAX)
        return NULL;
    if (!pipe->ends[0]) {
        if (pipe2(pipe->ends, O_NONBLOCK | O_CLOEXEC) < 0)
            return NULL;
        fcntl(pipe->ends[0], F_SETPIPE_SZ, PIPE_BYTES); /* A smaller one works too. */
    }
    pipe->is_taken = true;
    return pipe;
}

void pipe_give_back(struct pipe **pipe)
{
    struct pipe *own = *pipe;
    *pipe = NULL;
    if (own && own->length > 0) {
        close(own->ends[0]);
        close(own->ends[1]);
        *own = (struct pipe){0};
    }
    if (own)
        own->is_taken = false;
}
