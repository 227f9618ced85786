/*
 * HTTP/1 on a session, one request at a time. Every head is parsed, judged and
 * written out again, and bodies stream both ways at once.
 */
#pragma once

#include "gateway/session.h"

/* `inside.in` starts with the first request. */
void exchange_begin(struct session *session);

/* Has a request passed that is not yet on its way? `exchange` may be NULL, here and below. */
bool exchange_holds_request(const struct exchange *exchange);

void exchange_free(struct exchange *exchange);
