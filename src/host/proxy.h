/* A company's proxy, as the caller's HTTPS_PROXY, HTTP_PROXY and NO_PROXY describe it. */
#pragma once

#include "base/buffer.h"
#include "policy/endpoint.h"

struct proxy {
    struct endpoint endpoint; /* port 0: there is none */
    struct buffer login;      /* USER:PASSWORD, or empty */
};

/* [http://][USER[:PASSWORD]@]HOST[:PORT][/]. No message repeats the password. */
int proxy_parse(struct proxy *proxy, const char *url, struct error *error);

/* Does NO_PROXY's `list` send this connection round the proxy? */
bool proxy_is_bypassed(const char *list, const struct endpoint *to);

void proxy_free(struct proxy *proxy);
