#include "gateway/tunnel.h"

#include "gateway/closing.h"
#include "gateway/refuse.h"

static bool pass_end(struct session *session, const struct stream *from, struct stream *to)
{
    if (!stream_is_drained(from))
        return true;
    if (stream_has_failed(from)) {
        close_abruptly(session);
        return false;
    }
    stream_end(to);
    return true;
}

bool tunnel_pump(struct session *session, struct stream *from, struct stream *to)
{
    stream_pass(from, to, UINT64_MAX);
    return pass_end(session, from, to);
}

static bool pump_frames(struct session *session, struct stream *from, struct stream *to)
{
    if (stream_is_full(to))
        return true;
    stream_fill(from);
    if (!frames_scrub(&session->frames, &from->in, &to->out)) {
        refuse_session(
            session,
            (struct objection){.reason = "its WebSocket frames could not be checked for secrets"});
        close_abruptly(session);
        return false;
    }
    if (from->ended)
        buffer_truncate(&from->in, 0); /* a part of a header */
    return pass_end(session, from, to);
}

void tunnel_step(struct session *session)
{
    struct stream *inside = &session->inside;
    struct stream *outside = &session->outside;
    if (tunnel_pump(session, inside, outside) &&
        (session->has_secrets ? pump_frames : tunnel_pump)(session, outside, inside) &&
        inside->sent_end && outside->sent_end)
        session_go(session, NULL);
}
