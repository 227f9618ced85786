#include "policy/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

enum {
    ADDRESS_BITS = 128,
    IPV4_PREFIX_BITS = 8 * IPV4_OFFSET,
};

static const struct address first_ipv4 = {{[10] = 0xff, [11] = 0xff}};

struct address address_of_ipv4(const void *four_bytes)
{
    struct address address = first_ipv4;
    memcpy(address.bytes + IPV4_OFFSET, four_bytes, 4);
    return address;
}

bool address_parse(struct address *address, const char *text, size_t length)
{
    char copy[INET6_ADDRSTRLEN] = "";
    if (length >= sizeof copy || memchr(text, '\0', length))
        return false;
    memcpy(copy, text, length);
    *address = first_ipv4;
    return inet_pton(AF_INET, copy, address->bytes + IPV4_OFFSET) == 1 ||
           inet_pton(AF_INET6, copy, address->bytes) == 1;
}

struct address_text address_spell(const struct address *address)
{
    struct address_text spelt = {""};
    if (address_is_ipv4(address))
        inet_ntop(AF_INET, address->bytes + IPV4_OFFSET, spelt.text, sizeof spelt.text);
    else
        inet_ntop(AF_INET6, address->bytes, spelt.text, sizeof spelt.text);
    return spelt;
}

bool address_is_ipv4(const struct address *address)
{
    return memcmp(address->bytes, first_ipv4.bytes, IPV4_OFFSET) == 0;
}

bool address_is_loopback(const struct address *address)
{
    static const struct address ipv6_loopback = {{[15] = 1}};
    return address_is_ipv4(address) ? address->bytes[IPV4_OFFSET] == 127
                                    : address_same(address, &ipv6_loopback);
}

bool address_same(const struct address *left, const struct address *right)
{
    return memcmp(left->bytes, right->bytes, sizeof left->bytes) == 0;
}

/* `address` with all that follows its first `bits` bits taken from `filler`. */
static struct address fill_after(struct address address, unsigned bits, uint8_t filler)
{
    for (unsigned i = bits / 8; i < sizeof address.bytes; i++) {
        unsigned rest = i == bits / 8 ? 0xffU >> (bits % 8) : 0xffU;
        address.bytes[i] = (uint8_t)((address.bytes[i] & ~rest) | (filler & rest));
    }
    return address;
}

bool decimal_parse(unsigned *value, const char *text, size_t length, unsigned most)
{
    /* Some programs read a leading zero as octal. */
    if (length == 0 || (length > 1 && text[0] == '0'))
        return false;
    uint64_t sum = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] < '0' || text[i] > '9')
            return false;
        sum = 10 * sum + (unsigned)(text[i] - '0');
        if (sum > most)
            return false;
    }
    *value = (unsigned)sum;
    return true;
}

int range_parse(struct range *range, const char *text, struct error *error)
{
    size_t length = strcspn(text, "/");
    struct address address;
    if (!address_parse(&address, text, length))
        return refuse(error, "expected an address or a range, such as 10.0.0.0/8 or fd00::/8");
    unsigned implied = memchr(text, ':', length) ? 0 : IPV4_PREFIX_BITS;
    unsigned bits = ADDRESS_BITS - implied;
    const char *digits = text + length + 1;
    if (text[length] && !decimal_parse(&bits, digits, strlen(digits), bits))
        return refuse(error, "in '%.64s', expected 0 to %u bits after the slash", text, bits);

    *range = (struct range){fill_after(address, implied + bits, 0), implied + bits};
    if (!address_same(&range->first, &address))
        return refuse(error, "'%s' has host bits set; write the range as %s", text,
                      range_text(range).text);
    return 0;
}

struct range_text range_text(const struct range *range)
{
    struct range_text spelt;
    unsigned implied = address_is_ipv4(&range->first) ? IPV4_PREFIX_BITS : 0;
    snprintf(spelt.text, sizeof spelt.text, "%s/%hhu", address_spell(&range->first).text,
             (unsigned char)(range->bits - implied));
    return spelt;
}

struct range range_of_address(const struct address *address)
{
    return (struct range){*address, ADDRESS_BITS};
}

struct address range_last(const struct range *range)
{
    return fill_after(range->first, range->bits, 0xff);
}

bool range_holds(const struct range *range, const struct address *address)
{
    struct address first = fill_after(*address, range->bits, 0);
    return address_is_ipv4(&range->first) == address_is_ipv4(address) &&
           address_same(&range->first, &first);
}

bool address_is_in(const struct address *address, const char *range_constant)
{
    struct range range = {0};
    struct error error;
    return range_parse(&range, range_constant, &error) == 0 && range_holds(&range, address);
}
