#include "policy/endpoint.h"

#include <stdio.h>
#include <string.h>

enum {
    LABEL_BYTES_MAX = 63,
    QUOTED_BYTES_MAX = 80,
};

/* The precision for a "%.*s" in a message. */
static int quoted(size_t length)
{
    return length < QUOTED_BYTES_MAX ? (int)length : QUOTED_BYTES_MAX;
}

static bool is_name_byte(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_' || c == '.';
}

/* As inet_aton would read it: decimal, octal or hexadecimal. */
static bool is_number(const char *label)
{
    if (label[0] == '0' && label[1] == 'x')
        return !label[2 + strspn(label + 2, "0123456789abcdef")];
    return !label[strspn(label, "0123456789")];
}

static int check_labels(const char *name, struct error *error)
{
    for (const char *label = name;; label++) {
        size_t length = strcspn(label, ".");
        if (length == 0 || length > LABEL_BYTES_MAX)
            return refuse(error, "in '%s', each part between dots must have 1 to %d bytes", name,
                          LABEL_BYTES_MAX);
        if (!label[length] && is_number(label))
            return refuse(error, "'%s' is neither a name nor an address spelt as A.B.C.D", name);
        label += length;
        if (!*label)
            return 0;
    }
}

static int parse_name(struct host *host, const char *text, size_t length, struct error *error)
{
    if (length > 0 && text[length - 1] == '.')
        length--;
    if (length == 0)
        return refuse(error, "the host is missing");
    if (length > HOST_NAME_BYTES_MAX)
        return refuse(error, "a host name is longer than %d bytes", HOST_NAME_BYTES_MAX);
    for (size_t i = 0; i < length; i++) {
        /* Not tolower, which follows the locale. */
        host->text[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
        if ((unsigned char)text[i] >= 0x80)
            return refuse(error, "'%.*s' is not ASCII; use the name's xn-- form", quoted(length),
                          text);
        if (!is_name_byte(host->text[i]))
            return refuse(error,
                          "'%.*s' is no host name: use letters, digits, hyphens, underscores "
                          "and dots",
                          quoted(length), text);
    }
    return check_labels(host->text, error);
}

static bool is_ipv6(struct address *address, const char *text, size_t length)
{
    return memchr(text, ':', length) && address_parse(address, text, length);
}

static int refuse_bare_ipv6(const char *text, size_t length, struct error *error)
{
    return refuse(error, "an IPv6 address needs brackets, as in [%.*s]", quoted(length), text);
}

int host_parse(struct host *host, const char *text, size_t length, struct error *error)
{
    *host = (struct host){0};
    struct address address;
    if (length > 0 && text[0] == '[') {
        if (text[length - 1] != ']' || !is_ipv6(&address, text + 1, length - 2))
            return refuse(error, "'%.*s' is no IPv6 address in brackets", quoted(length), text);
    } else if (is_ipv6(&address, text, length)) {
        return refuse_bare_ipv6(text, length, error);
    } else if (!address_parse(&address, text, length)) {
        return parse_name(host, text, length, error);
    }
    *host = host_of_address(&address);
    return 0;
}

struct host host_of_address(const struct address *address)
{
    struct host host = {.is_address = true, .address = *address};
    snprintf(host.text, sizeof host.text, address_is_ipv4(address) ? "%s" : "[%s]",
             address_spell(address).text);
    return host;
}

bool host_is_localhost(const struct host *host)
{
    return strcmp(host->text, "localhost") == 0 || strcmp(host->text, "127.0.0.1") == 0 ||
           strcmp(host->text, "[::1]") == 0;
}

bool host_agrees(const struct host *left, const struct host *right)
{
    return strcmp(left->text, right->text) == 0 ||
           (host_is_localhost(left) && host_is_localhost(right));
}

bool host_is_below(const struct host *host, const struct host *domain)
{
    size_t length = strlen(host->text);
    size_t domain_length = strlen(domain->text);
    if (host->is_address || domain->is_address || length <= domain_length)
        return false;
    const char *tail = host->text + length - domain_length;
    return tail[-1] == '.' && strcmp(tail, domain->text) == 0;
}

bool port_parse(uint16_t *port, const char *text, size_t length)
{
    unsigned value = 0;
    bool valid = decimal_parse(&value, text, length, UINT16_MAX) && value > 0;
    *port = (uint16_t)value;
    return valid;
}

int endpoint_parse(struct endpoint *endpoint, const char *text, size_t length, struct error *error)
{
    *endpoint = (struct endpoint){0};
    struct address address;
    if (is_ipv6(&address, text, length))
        return refuse_bare_ipv6(text, length, error);
    const char *colon = memrchr(text, ':', length);
    if (!colon || text[length - 1] == ']')
        return host_parse(&endpoint->host, text, length, error);

    size_t host_length = (size_t)(colon - text);
    int status = host_parse(&endpoint->host, text, host_length, error);
    if (status == 0 && !port_parse(&endpoint->port, colon + 1, length - host_length - 1))
        return refuse(error, "the port of '%s' must be a number from 1 to 65535",
                      endpoint->host.text);
    return status;
}

struct endpoint_text endpoint_spell(const struct endpoint *endpoint)
{
    struct endpoint_text spelt;
    if (endpoint->port)
        snprintf(spelt.text, sizeof spelt.text, "%s:%u", endpoint->host.text, endpoint->port);
    else
        snprintf(spelt.text, sizeof spelt.text, "%s", endpoint->host.text);
    return spelt;
}
