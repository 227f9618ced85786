/* Puts secrets into a header's value in place of their stand-ins. */
#pragma once

#include "gateway/scrub.h"
#include "gateway/settings.h"
#include "http/head.h"

/*
 * Appends the value with every secret that belongs to `to`, also within Basic authentication, whose
 * new spelling joins `needles`. Returns the last secret that it put in, or NULL.
 */
const struct secret *substitute(struct buffer *out, const struct http_field *field,
                                const struct settings *settings, const struct endpoint *to,
                                struct needles *needles);

/*
 * Servers echo many headers cut short or with some characters removed, which no search would find.
 * So a secret goes anywhere in a header that is named for credentials, and in others only with
 * little beside it, so that the command cannot push it over an edge. Those known to be echoed get
 * none.
 */
bool substitute_is_safe_in(const struct http_field *field, const struct settings *settings);
