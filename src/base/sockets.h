/* Sockets. Internet addresses are 16 bytes, with IPv4 as ::ffff:A.B.C.D. */
#pragma once

#include <netinet/in.h>
#include <stdint.h>
#include <sys/socket.h>

union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

union socket_address socket_address_of(const uint8_t address[16], uint16_t port);
socklen_t socket_address_size(const union socket_address *where);

/* Fills in `address`, and returns the port. */
uint16_t socket_address_read(const union socket_address *where, uint8_t address[16]);

/* These return a descriptor that never blocks, or 0, or a negative errno. */
int socket_open(int family, int type);
int socket_turn_on(int fd, int level, int option);

/* For a relay: no waiting to fill a packet, and probes that find a peer who has silently gone. */
int socket_tune_for_relay(int fd);

/* Binds, and listens if it is a stream. An IPv6 socket takes no IPv4. */
int socket_serve(int fd, const union socket_address *where);

/*
 * accept4, for a loop that polls. After a want of descriptors or memory the connection stays queued
 * and would wake the loop at once, so this rests a moment before it returns the negative errno.
 */
int socket_accept(int listener, int flags);

/* Begins a connection that is tuned for a relay. `own` may be the unspecified address. */
int socket_dial_from(const uint8_t own[16], const uint8_t address[16], uint16_t port);
