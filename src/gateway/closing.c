#include "gateway/closing.h"

#include "base/clock.h"

enum {
    LINGER_MS = 30000,
    LOOK_AGAIN_MS = 10,
};

static void discard_input(struct stream *stream)
{
    stream_fill(stream);
    buffer_truncate(&stream->in, 0);
}

/* Closing a socket with input unread would reset it, and the client would lose our last words. */
static void await_client_end(struct session *session)
{
    discard_input(&session->inside);
    if (session->inside.ended || session_has_waited(session, LINGER_MS))
        session_go(session, NULL);
}

static void send_last_words(struct session *session)
{
    discard_input(&session->inside);
    if (session->inside.sent_end || session->inside.deaf)
        session_go(session, await_client_end);
}

void close_gently(struct session *session)
{
    upstream_stop(&session->upstream);
    stream_close(&session->outside);
    stream_end(&session->inside);
    session_go(session, send_last_words);
}

static void reset_when_sent(struct session *session)
{
    discard_input(&session->inside);
    discard_input(&session->outside);
    if ((stream_has_unsent(&session->inside) || stream_has_unsent(&session->outside)) &&
        !session_has_waited(session, LINGER_MS)) {
        waker_is_past(&session->waker, now_ms() + LOOK_AGAIN_MS);
        return;
    }
    stream_reset(&session->inside);
    stream_reset(&session->outside);
    session_go(session, NULL);
}

void close_abruptly(struct session *session)
{
    upstream_stop(&session->upstream);
    session_go(session, reset_when_sent);
}
