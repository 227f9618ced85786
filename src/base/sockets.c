#include "base/sockets.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "base/scope.h"

enum {
    KEEPALIVE_AFTER_SECONDS = 15,
    ACCEPT_REST_MS = 10,
};

static const uint8_t ipv4_prefix[12] = {[10] = 0xff, [11] = 0xff};

union socket_address socket_address_of(const uint8_t address[16], uint16_t port)
{
    union socket_address where = {.ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    if (memcmp(address, ipv4_prefix, sizeof ipv4_prefix) == 0) {
        where.ipv4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&where.ipv4.sin_addr, address + sizeof ipv4_prefix, sizeof where.ipv4.sin_addr);
    } else {
        memcpy(&where.ipv6.sin6_addr, address, sizeof where.ipv6.sin6_addr);
    }
    return where;
}

socklen_t socket_address_size(const union socket_address *where)
{
    return where->any.sa_family == AF_INET ? sizeof where->ipv4 : sizeof where->ipv6;
}

uint16_t socket_address_read(const union socket_address *where, uint8_t address[16])
{
    if (where->any.sa_family != AF_INET) {
        memcpy(address, &where->ipv6.sin6_addr, sizeof where->ipv6.sin6_addr);
        return ntohs(where->ipv6.sin6_port);
    }
    memcpy(address, ipv4_prefix, sizeof ipv4_prefix);
    memcpy(address + sizeof ipv4_prefix, &where->ipv4.sin_addr, sizeof where->ipv4.sin_addr);
    return ntohs(where->ipv4.sin_port);
}

int socket_open(int family, int type)
{
    return or_errno(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

int socket_turn_on(int fd, int level, int option)
{
    return or_errno(setsockopt(fd, level, option, &(int){1}, sizeof(int)));
}

int socket_tune_for_relay(int fd)
{
    int status = socket_turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
    if (status < 0)
        return status;
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_AFTER_SECONDS}, sizeof(int));
    return socket_turn_on(fd, SOL_SOCKET, SO_KEEPALIVE);
}

int socket_serve(int fd, const union socket_address *where)
{
    if (where->any.sa_family == AF_INET6)
        socket_turn_on(fd, IPPROTO_IPV6, IPV6_V6ONLY);
    int is_stream = socket_tune_for_relay(fd) == 0; /* Accepted sockets inherit that. */
    if (is_stream)
        socket_turn_on(fd, SOL_SOCKET, SO_REUSEADDR);
    if (bind(fd, &where->any, socket_address_size(where)) < 0)
        return negative_errno();
    return is_stream ? or_errno(listen(fd, SOMAXCONN)) : 0;
}

int socket_accept(int listener, int flags)
{
    int fd = or_errno(accept4(listener, NULL, NULL, flags | SOCK_CLOEXEC));
    if (fd < 0 && fd != -EAGAIN && fd != -ECONNABORTED)
        poll(NULL, 0, ACCEPT_REST_MS);
    return fd;
}

int socket_dial_from(const uint8_t own[16], const uint8_t address[16], uint16_t port)
{
    union socket_address from = socket_address_of(own, 0);
    union socket_address to = socket_address_of(address, port);
    auto_close int fd = socket_open(to.any.sa_family, SOCK_STREAM);
    if (fd < 0)
        return fd;
    socket_tune_for_relay(fd);
    socket_turn_on(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT); /* so that a port serves many peers */
    if (bind(fd, &from.any, socket_address_size(&from)) < 0 ||
        (connect(fd, &to.any, socket_address_size(&to)) < 0 && errno != EINPROGRESS))
        return negative_errno();
    return move_fd(&fd);
}
