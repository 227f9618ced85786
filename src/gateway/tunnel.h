/* Passes bytes both ways as they are. Each direction ends by itself, so a half-close works. */
#pragma once

#include "gateway/session.h"

/* One direction. Returns false if `from` has gone for good, and the session is closing. */
bool tunnel_pump(struct session *session, struct stream *from, struct stream *to);

/* The step. Where there are secrets, what comes in must be WebSocket frames, and is scrubbed. */
void tunnel_step(struct session *session);
