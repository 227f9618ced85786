/* The last step of a session. Either way, what is already on its way is delivered first. */
#pragma once

#include "gateway/session.h"

/* Ends the connection inside in good order, and drops the one outside. */
void close_gently(struct session *session);

/* Resets both, so that neither peer takes a part for the whole. */
void close_abruptly(struct session *session);
