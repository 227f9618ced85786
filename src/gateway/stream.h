/*
 * One side of a connection, plain or in TLS. Nothing blocks, and nothing is read unless someone
 * asks and there is room, so a slow reader on one side slows the writer on the other.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/buffer.h"
#include "gateway/pipes.h"
#include "gateway/waker.h"

enum {
    STREAM_BUFFER_BYTES = 32768 /* a buffer that holds this much takes no more */
};

struct stream {
    struct buffer in;
    struct buffer out;
    bool ended;  /* nothing more will come */
    bool broken; /* it ended with a reset or an error */
    bool deaf;   /* nothing more can be sent, and `out` is dropped */
    bool sent_end;
    bool lacks_tls_end;   /* the peer sent no close_notify, or we are to send none */
    bool has_moved;       /* set by any progress, for the owner to clear */
    uint64_t *bytes_read; /* both may be NULL */
    uint64_t *bytes_written;
    SSL *tls;
    /* The rest is private. */
    int fd;
    struct waker *waker;
    struct event *event;
    struct pipe *pipe; /* goes out before `out` */
    bool may_read;
    bool may_write;
    bool wants_end;
    bool is_bulk;
    uint64_t streak; /* bytes spliced since the last pause */
    uint64_t streak_ends_ms;
};

#define STREAM_CLOSED ((struct stream){.fd = -1})

/* Takes the socket either way. */
bool stream_open(struct stream *stream, int fd, struct waker *waker);

static inline bool stream_is_open(const struct stream *stream)
{
    return stream->fd >= 0;
}

/* Takes `tls`, which may be NULL, either way. What is in `in` is the start of the handshake. */
bool stream_start_tls(struct stream *stream, SSL *tls);

/* Returns true once the handshake is complete. If it fails, the stream is broken. */
bool stream_shake_hands(struct stream *stream);

void stream_fill(struct stream *stream);
/* Sends what it can. It is also the call that every round makes, so it keeps the time. */
void stream_flush(struct stream *stream);

/* Moves up to `most` bytes as they are, and returns how many. */
uint64_t stream_pass(struct stream *from, struct stream *to, uint64_t most);

/* Ends the sending half, once all that is waiting has gone. */
void stream_end(struct stream *stream);

bool stream_is_full(const struct stream *stream);

/* Was it reset? Whichever of a read and a write comes first finds that out. */
bool stream_has_failed(const struct stream *stream);

/* Has it ended, with all that came taken from `in`? */
bool stream_is_drained(const struct stream *stream);

/* Is anything waiting to be sent? */
bool stream_has_queued(const struct stream *stream);

/* The same, here or in the kernel. No event tells when that changes. */
bool stream_has_unsent(const struct stream *stream);

void stream_close(struct stream *stream);

/* Closes it with a reset, so that the peer does not take what it got for all there was. */
void stream_reset(struct stream *stream);
void socket_reset(int fd);
