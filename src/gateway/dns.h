/* DNS messages, as far as a resolver that only makes addresses up has need of them. */
#pragma once

#include "policy/endpoint.h"

enum {
    DNS_BYTES_MAX = 512,
    DNS_TYPE_A = 1,
    DNS_TYPE_AAAA = 28,
    DNS_TYPE_HTTPS = 65,
};

enum dns_code {
    DNS_OK = 0,
    DNS_MALFORMED = 1,
    DNS_FAILED = 2,
    DNS_NO_SUCH_NAME = 3,
    DNS_NOT_IMPLEMENTED = 4,
};

struct dns_question {
    enum dns_code code; /* unless DNS_OK, this is the answer, and `host` is not set */
    struct host host;
    uint16_t type;
    size_t size; /* of the header and the question, which an answer repeats */
};

/* Returns false for what is no query, and gets no answer. */
bool dns_parse(struct dns_question *question, const uint8_t *message, size_t size);

/* Turns the query, in DNS_BYTES_MAX bytes, into its answer. `ipv4` may be NULL. Returns its size.
 */
size_t dns_answer(uint8_t *message, const struct dns_question *question, enum dns_code code,
                  const struct address *ipv4);
