/* IP addresses and ranges of them, and what kind of place an address is. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Inside a sandbox these stand for names, so no rule can mean a real host there. */
#define MADE_UP_RANGE "198.18.0.0/15"

/* Where a sandbox sends its DNS questions. */
#define RESOLVER_IPV4 "127.0.0.53"

/* An IPv4 address is held as ::ffff:A.B.C.D, so that it has one form however it was written. */
struct address {
    uint8_t bytes[16];
};

enum {
    IPV4_OFFSET = 12
};

struct address address_of_ipv4(const void *four_bytes);

/* Only the standard spellings: no 127.1, 0x7f000001, leading zeros, brackets or zones. */
bool address_parse(struct address *address, const char *text, size_t length);

struct address_text {
    char text[46];
} address_spell(const struct address *address);

bool address_is_ipv4(const struct address *address);
bool address_is_loopback(const struct address *address);
bool address_same(const struct address *left, const struct address *right);

/* From worst to best. */
enum address_class {
    ADDRESS_UNUSABLE, /* unspecified, multicast or broadcast: never a host to connect to */
    ADDRESS_GUARDED,  /* link-local, or a cloud's metadata service */
    ADDRESS_PRIVATE,  /* anything else that is not on the internet, loopback included */
    ADDRESS_PUBLIC,
};

/* An IPv6 address that carries an IPv4 one (NAT64, 6to4 and the like) is no better than that. */
enum address_class address_classify(const struct address *address);

/* Is `address` an IPv6 one that leads to `ipv4` in such a way? */
bool address_carries(const struct address *address, const struct address *ipv4);

struct range {
    struct address first;
    unsigned bits; /* of all 128 */
};

/* ADDRESS or ADDRESS/BITS. */
int range_parse(struct range *range, const char *text, struct error *error);

/* An IPv6 range holds no IPv4 address, not even ::/0. */
bool range_holds(const struct range *range, const struct address *address);

/* Like range_holds, for a range that is written in the source. */
bool address_is_in(const struct address *address, const char *range_constant);

struct range range_of_address(const struct address *address);
struct address range_last(const struct range *range);

struct range_text {
    char text[sizeof(struct address_text) + sizeof "/128"];
} range_text(const struct range *range);

/* A number in a range or a port: digits only, and no leading zero. */
bool decimal_parse(unsigned *value, const char *text, size_t length, unsigned most);
