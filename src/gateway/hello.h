/* Finds the server's name in a TLS ClientHello, however it is split into records and reads. */
#pragma once

#include "policy/endpoint.h"

enum {
    HELLO_BYTES_MAX = 32768, /* with the headers of its records */
    TLS_ALERT = 21,
    TLS_HANDSHAKE = 22,
    TLS_MAJOR_VERSION = 3,
};

enum hello_outcome {
    HELLO_BAD,
    HELLO_MORE,
    HELLO_NAMELESS,
    HELLO_NAMED,
};

/* `bytes` is all that the client has sent so far. */
enum hello_outcome hello_parse(const void *bytes, size_t length, struct host *name);

/* Do the bytes only share their first two with a hello, as a little-endian length of 790 does? */
bool hello_is_lookalike(const void *bytes, size_t length);
