/*
 * Hosts and ports. Names in rules, DNS questions, TLS hellos and Host headers are all read by this
 * one parser, so no two of them can mean different things by the same text.
 */
#pragma once

#include "policy/address.h"

enum {
    HOST_NAME_BYTES_MAX = 253,
    HTTP_PORT = 80,
    HTTPS_PORT = 443,
};

struct host {
    bool is_address;
    struct address address;
    char text[HOST_NAME_BYTES_MAX + 1]; /* lower case, no final dot; IPv6 in brackets */
};

struct endpoint {
    struct host host;
    uint16_t port; /* 0: none was given */
};

/*
 * A name, an IPv4 address, or an IPv6 address in brackets. A name has labels of 1 to 63 letters,
 * digits, hyphens and underscores, and its last is not a number: resolvers take those for
 * addresses.
 */
int host_parse(struct host *host, const char *text, size_t length, struct error *error);

struct host host_of_address(const struct address *address);

/* Is it localhost, 127.0.0.1 or ::1? */
bool host_is_localhost(const struct host *host);

/* The same host, where the three spellings of localhost count as one. */
bool host_agrees(const struct host *left, const struct host *right);

/* Is `host` a name below `domain`, by whole labels, and not `domain` itself? */
bool host_is_below(const struct host *host, const struct host *domain);

/* 1 to 65535. */
bool port_parse(uint16_t *port, const char *text, size_t length);

/* HOST or HOST:PORT. */
int endpoint_parse(struct endpoint *endpoint, const char *text, size_t length, struct error *error);

struct endpoint_text {
    char text[HOST_NAME_BYTES_MAX + sizeof ":65535"];
} endpoint_spell(const struct endpoint *endpoint);
