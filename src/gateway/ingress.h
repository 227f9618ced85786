/*
 * Connections to a published port. The gateway is in the host's network, so for each one it asks
 * init for a socket in the sandbox's, and connects that to the command's loopback.
 */
#pragma once

#include "gateway/gateway.h"

/* Takes the socket. */
void ingress_begin(struct gateway *gateway, int fd, uint16_t port);

/* Takes one answer of init's. Returns false once init has gone. */
bool ingress_take_socket(struct gateway *gateway);
