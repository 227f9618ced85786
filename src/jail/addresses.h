/* The addresses that holdfast itself uses in a sandbox's network. */
#pragma once

#include "policy/address.h"

/* The sandbox's own, when it has a gateway. Programs that ask "what is my address" get these. */
#define OWN_IPV4 "198.18.0.1"
#define OWN_IPV6 "fd68:6f6c:6466::1"

/* Where connections to anywhere else are delivered. No program asks for these by chance. */
#define CAPTURE_IPV4 RESOLVER_IPV4
#define CAPTURE_IPV6 "fd68:6f6c:6466::53"

enum {
    RESOLVER_PORT = 53,
    CAPTURE_PORT = 1,
};
