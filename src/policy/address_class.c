/* What kind of place an address is, after IANA's special-purpose address registries. */
#include "policy/address.h"

/*
 * The first row that holds an address decides. The few anycast services inside 192.0.0.0/24 and
 * 2001::/23 count as private with their blocks: the nearest server is often the local router.
 */
static const struct {
    const char *range;
    enum address_class class;
} blocks[] = {
    {"0.0.0.0/8", ADDRESS_UNUSABLE}, /* Linux takes 0.0.0.0 for this host */
    {"224.0.0.0/4", ADDRESS_UNUSABLE},
    {"255.255.255.255", ADDRESS_UNUSABLE},
    {"::", ADDRESS_UNUSABLE},
    {"ff00::/8", ADDRESS_UNUSABLE},

    {"169.254.0.0/16", ADDRESS_GUARDED}, /* link-local, where most clouds keep their metadata */
    {"fe80::/10", ADDRESS_GUARDED},
    {"100.100.100.200", ADDRESS_GUARDED},    /* Alibaba */
    {"168.63.129.16", ADDRESS_GUARDED},      /* Azure */
    {"192.0.0.192", ADDRESS_GUARDED},        /* Oracle */
    {"fd00:c1::a9fe:a9fe", ADDRESS_GUARDED}, /* Oracle */
    {"fd00:ec2::/32", ADDRESS_GUARDED},      /* Amazon */
    {"fd20:ce::254", ADDRESS_GUARDED},       /* Google */
    {"fd00:42::42", ADDRESS_GUARDED},        /* Scaleway */
    {"fd00:a9fe:a9fe::1", ADDRESS_GUARDED},  /* Akamai */

    {"10.0.0.0/8", ADDRESS_PRIVATE},
    {"100.64.0.0/10", ADDRESS_PRIVATE}, /* carrier-grade NAT */
    {"127.0.0.0/8", ADDRESS_PRIVATE},
    {"172.16.0.0/12", ADDRESS_PRIVATE},
    {"192.0.0.0/24", ADDRESS_PRIVATE},   /* protocol assignments */
    {"192.0.2.0/24", ADDRESS_PRIVATE},   /* documentation */
    {"192.88.99.0/24", ADDRESS_PRIVATE}, /* 6to4 relays */
    {"192.168.0.0/16", ADDRESS_PRIVATE},
    {"198.18.0.0/15", ADDRESS_PRIVATE},   /* benchmarks */
    {"198.51.100.0/24", ADDRESS_PRIVATE}, /* documentation */
    {"203.0.113.0/24", ADDRESS_PRIVATE},  /* documentation */
    {"240.0.0.0/4", ADDRESS_PRIVATE},     /* reserved */
    {"2001::/23", ADDRESS_PRIVATE},       /* protocol assignments, Teredo among them */
    {"2001:db8::/32", ADDRESS_PRIVATE},   /* documentation */
    {"3fff::/20", ADDRESS_PRIVATE},       /* documentation */

    {"0.0.0.0/0", ADDRESS_PUBLIC},
    {"2000::/3", ADDRESS_PUBLIC},
    {"64:ff9b::/96", ADDRESS_PUBLIC}, /* NAT64: the address that it carries decides */
};

/* Where an IPv6 address holds an IPv4 one that a packet may end up at. */
static const struct carrier {
    const char *range;
    unsigned offset;
    uint8_t inverted;
} carriers[] = {
    {"::/96", 12, 0},           /* IPv4-compatible */
    {"::ffff:0:0:0/96", 12, 0}, /* SIIT */
    {"64:ff9b::/96", 12, 0},    /* NAT64 */
    {"64:ff9b:1::/48", 12, 0},  /* a site's own NAT64, in its usual layout */
    {"2002::/16", 2, 0},        /* 6to4 */
    {"2001::/32", 4, 0},        /* Teredo's server */
    {"2001::/32", 12, 0xff},    /* Teredo's client */
};

static enum address_class own_class(const struct address *address)
{
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        if (address_is_in(address, blocks[i].range))
            return blocks[i].class;
    return ADDRESS_PRIVATE;
}

static bool unload(struct address *ipv4, const struct carrier *carrier,
                   const struct address *address)
{
    /* ::1 only looks IPv4-compatible. */
    if (address_is_loopback(address) || !address_is_in(address, carrier->range))
        return false;
    *ipv4 = address_of_ipv4(address->bytes + carrier->offset);
    for (size_t i = IPV4_OFFSET; i < sizeof ipv4->bytes; i++)
        ipv4->bytes[i] ^= carrier->inverted;
    return true;
}

enum address_class address_classify(const struct address *address)
{
    enum address_class worst = own_class(address);
    for (size_t i = 0; i < COUNT_OF(carriers); i++) {
        struct address ipv4;
        if (unload(&ipv4, &carriers[i], address) && own_class(&ipv4) < worst)
            worst = own_class(&ipv4);
    }
    return worst;
}

bool address_carries(const struct address *address, const struct address *ipv4)
{
    for (size_t i = 0; i < COUNT_OF(carriers); i++) {
        struct address carried;
        if (unload(&carried, &carriers[i], address) && address_same(&carried, ipv4))
            return true;
    }
    return false;
}
