#include "gateway/stream.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/clock.h"

enum {
    STREAK_BYTES = 4 << 20,
    STREAK_PAUSE_MS = 2,
    WAKE_MARK_BYTES = PIPE_BYTES,
};

static void on_socket(evutil_socket_t fd, short what, void *argument)
{
    struct stream *stream = argument;
    /* TLS may have to write in order to read, and the other way round. */
    stream->may_read |= (what & EV_READ) || stream->tls;
    stream->may_write |= (what & EV_WRITE) || stream->tls;
    /* No read will come to find that a peer who had stopped sending has now gone altogether. */
    int code = 0;
    if (stream->ended &&
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code}) == 0)
        stream->deaf |= code != 0;
    stream->waker->wake(stream->waker->owner);
}

bool stream_open(struct stream *stream, int fd, struct waker *waker)
{
    *stream = (struct stream){.fd = fd, .waker = waker, .may_read = true, .may_write = true};
    stream->event =
        event_new(waker->events, fd, EV_READ | EV_WRITE | EV_ET | EV_PERSIST, on_socket, stream);
    return stream->event && event_add(stream->event, NULL) == 0;
}

bool stream_start_tls(struct stream *stream, SSL *tls)
{
    stream->tls = tls;
    BIO *early = tls ? BIO_new(BIO_s_mem()) : NULL;
    if (!early)
        return false;
    SSL_set0_rbio(tls, early);
    SSL_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    if (SSL_is_server(tls)) /* A request says where it ends. A reply may not. */
        SSL_set_options(tls, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_set_read_ahead(tls, true);
    int length = (int)stream->in.length;
    bool done = SSL_set_wfd(tls, stream->fd) && BIO_write(early, stream->in.data, length) == length;
    buffer_truncate(&stream->in, 0);
    stream->may_read = true;
    return done;
}

/* Turns the outcome of an OpenSSL call into that of a system call: a count, or a negative errno. */
static ssize_t tls_outcome(struct stream *stream, int result)
{
    int problem = result > 0 ? SSL_ERROR_NONE : SSL_get_error(stream->tls, result);
    if (problem == SSL_ERROR_NONE || problem == SSL_ERROR_ZERO_RETURN)
        return result > 0 ? result : 0;
    if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_UNEXPECTED_EOF_WHILE_READING) {
        stream->lacks_tls_end = true;
        return 0;
    }
    if (problem == SSL_ERROR_WANT_READ &&
        BIO_method_type(SSL_get_rbio(stream->tls)) == BIO_TYPE_MEM)
        return SSL_set_rfd(stream->tls, stream->fd) ? -EINTR : -ENOMEM;
    return problem == SSL_ERROR_WANT_READ || problem == SSL_ERROR_WANT_WRITE ? -EAGAIN : -EPROTO;
}

static void note_read(struct stream *stream, ssize_t outcome)
{
    stream->may_read = outcome != -EAGAIN;
    stream->has_moved |= outcome != -EAGAIN;
    stream->broken = outcome < 0 && outcome != -EAGAIN && outcome != -EINTR;
    stream->ended = stream->broken || outcome == 0;
    if (outcome > 0 && stream->bytes_read)
        *stream->bytes_read += (uint64_t)outcome;
}

bool stream_shake_hands(struct stream *stream)
{
    if (!SSL_is_init_finished(stream->tls) && !stream->ended && stream->may_read) {
        ERR_clear_error();
        ssize_t outcome = tls_outcome(stream, SSL_do_handshake(stream->tls));
        note_read(stream, outcome > 0 ? -EINTR : outcome == 0 ? -ECONNRESET : outcome);
        stream->deaf = stream->broken;
    }
    return SSL_is_init_finished(stream->tls) && !stream->broken;
}

static ssize_t read_some(struct stream *stream, char *room, size_t size)
{
    if (!stream->tls)
        return or_errno(recv(stream->fd, room, size, 0));
    ERR_clear_error();
    return tls_outcome(stream, SSL_read(stream->tls, room, (int)size));
}

void stream_fill(struct stream *stream)
{
    /* One read of a plain socket gets all there is, while TLS gives a record at a time. */
    for (bool goes_on = true;
         goes_on && stream->may_read && !stream->ended && stream->in.length < STREAM_BUFFER_BYTES;
         goes_on = stream->tls) {
        size_t size = STREAM_BUFFER_BYTES - stream->in.length;
        char *room = buffer_room(&stream->in, size);
        ssize_t outcome = room ? read_some(stream, room, size) : -ENOMEM;
        if (outcome > 0) {
            buffer_extend(&stream->in, (size_t)outcome);
            stream->is_bulk = outcome == STREAM_BUFFER_BYTES;
        }
        note_read(stream, outcome);
    }
}

static void set_wake_mark(struct stream *stream, int bytes)
{
    setsockopt(stream->fd, SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof bytes);
}

/* Being woken for each packet of a long transfer costs more than moving it. */
static void note_streak(struct stream *stream, size_t length)
{
    uint64_t now = now_ms();
    if (stream->streak < STREAK_BYTES && now > stream->streak_ends_ms)
        stream->streak = 0;
    if (stream->streak < STREAK_BYTES && (stream->streak += length) >= STREAK_BYTES)
        set_wake_mark(stream, WAKE_MARK_BYTES);
    stream->streak_ends_ms = now + STREAK_PAUSE_MS;
}

/* The last bytes may be too few to wake us. Lowering the mark does, if there are any. */
static void watch_streak(struct stream *stream)
{
    if (stream->streak >= STREAK_BYTES && waker_is_past(stream->waker, stream->streak_ends_ms)) {
        stream->streak = 0;
        set_wake_mark(stream, 1);
    }
}

static uint64_t splice_in(struct stream *from, struct stream *to, uint64_t most)
{
    ssize_t outcome = or_errno(splice(from->fd, NULL, to->pipe->ends[1], NULL,
                                      smaller(most, PIPE_BYTES), SPLICE_F_NONBLOCK));
    if (outcome > 0) {
        note_read(from, outcome);
        note_streak(from, (size_t)outcome);
        return to->pipe->length = (size_t)outcome;
    }
    pipe_give_back(&to->pipe);
    /* Urgent data stops a splice as if the stream had ended, so an ordinary read has the say. */
    if (outcome == 0 || outcome == -EAGAIN)
        stream_fill(from);
    else
        note_read(from, outcome);
    return 0;
}

uint64_t stream_pass(struct stream *from, struct stream *to, uint64_t most)
{
    if (stream_is_full(to) || most == 0)
        return 0;
    bool can_splice = from->is_bulk && from->may_read && !from->ended && from->in.length == 0 &&
                      !from->tls && !to->tls && !to->deaf;
    if (can_splice && to->out.length > 0)
        return 0;
    if (can_splice && (to->pipe = pipe_take()))
        return splice_in(from, to, most);
    stream_fill(from);
    size_t length = smaller(from->in.length, most);
    if (length == 0)
        return 0;
    buffer_append(&to->out, from->in.data, length);
    buffer_drop_front(&from->in, length);
    from->has_moved = true;
    return length;
}

static ssize_t write_some(struct stream *stream, size_t offset)
{
    if (stream->pipe)
        return or_errno(splice(stream->pipe->ends[0], NULL, stream->fd, NULL, stream->pipe->length,
                               SPLICE_F_NONBLOCK));
    const char *bytes = stream->out.data + offset;
    size_t length = stream->out.length - offset;
    if (!stream->tls)
        return or_errno(send(stream->fd, bytes, length, MSG_NOSIGNAL));
    ERR_clear_error();
    return tls_outcome(stream, SSL_write(stream->tls, bytes, (int)length));
}

static void send_end(struct stream *stream)
{
    if (stream->tls && !stream->lacks_tls_end) {
        ERR_clear_error();
        int result = SSL_shutdown(stream->tls);
        stream->may_write = result >= 0 || tls_outcome(stream, result) != -EAGAIN;
    }
    if (stream->may_write) {
        shutdown(stream->fd, SHUT_WR);
        stream->sent_end = stream->has_moved = true;
    }
}

void stream_flush(struct stream *stream)
{
    watch_streak(stream);
    size_t sent = 0;
    /* A buffer that lacked memory has a gap, and must not be sent. */
    bool fails = stream->out.failed;
    while (!fails && !stream->deaf && stream->may_write &&
           (stream->pipe || sent < stream->out.length)) {
        ssize_t outcome = write_some(stream, sent);
        stream->may_write = outcome != -EAGAIN;
        fails = outcome <= 0 && outcome != -EAGAIN && outcome != -EINTR;
        if (outcome <= 0)
            continue;
        stream->has_moved = true;
        if (stream->bytes_written)
            *stream->bytes_written += (uint64_t)outcome;
        if (!stream->pipe)
            sent += (size_t)outcome;
        else if ((stream->pipe->length -= (size_t)outcome) == 0)
            pipe_give_back(&stream->pipe);
    }
    buffer_drop_front(&stream->out, sent);
    if (fails || stream->deaf) {
        stream->has_moved |= !stream->deaf || stream->out.length > 0;
        stream->broken |= stream->out.failed;
        stream->ended |= stream->out.failed;
        stream->deaf = true;
        buffer_free(&stream->out);
        pipe_give_back(&stream->pipe);
    } else if (stream->wants_end && !stream->sent_end && stream->may_write) {
        send_end(stream);
    }
}

void stream_end(struct stream *stream)
{
    stream->wants_end = true;
}

bool stream_is_full(const struct stream *stream)
{
    return stream->pipe || stream->out.length >= STREAM_BUFFER_BYTES;
}

bool stream_has_failed(const struct stream *stream)
{
    return stream->broken || stream->deaf;
}

bool stream_is_drained(const struct stream *stream)
{
    return stream->ended && stream->in.length == 0;
}

bool stream_has_queued(const struct stream *stream)
{
    return stream->pipe || stream->out.length > 0;
}

/* A reset after the peer's end shows in no read, and the count of unsent bytes outlasts it. */
static bool was_reset(const struct stream *stream)
{
    struct tcp_info info;
    return getsockopt(stream->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
           info.tcpi_state == TCP_CLOSE;
}

bool stream_has_unsent(const struct stream *stream)
{
    int queued = 0;
    if (!stream_is_open(stream) || stream_has_failed(stream))
        return false;
    return stream_has_queued(stream) ||
           (ioctl(stream->fd, SIOCOUTQNSD, &queued) == 0 && queued > 0 && !was_reset(stream));
}

void stream_close(struct stream *stream)
{
    event_drop(&stream->event);
    SSL_free(stream->tls);
    close_fd(&stream->fd);
    pipe_give_back(&stream->pipe);
    buffer_free(&stream->in);
    buffer_free(&stream->out);
    *stream = STREAM_CLOSED;
}

static void reset_on_close(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}

void stream_reset(struct stream *stream)
{
    if (stream_is_open(stream))
        reset_on_close(stream->fd);
    stream_close(stream);
}

void socket_reset(int fd)
{
    reset_on_close(fd);
    close(fd);
}
