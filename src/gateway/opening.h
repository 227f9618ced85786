/* The first steps of a connection from the sandbox: is it allowed, and what does it speak? */
#pragma once

#include "gateway/gateway.h"

/* Takes the socket, which was dialled to `to`. */
void opening_begin(struct gateway *gateway, int fd, const struct endpoint *to);
