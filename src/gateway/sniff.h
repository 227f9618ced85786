/* Tells from a client's first bytes whether it speaks TLS or HTTP, whose host names are checked. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum protocol {
    PROTOCOL_UNKNOWN, /* so far */
    PROTOCOL_TLS,
    PROTOCOL_HTTP,
    PROTOCOL_HTTP2,
    PROTOCOL_OTHER,
};

/* Zero is the start. It keeps almost nothing, so a first line may be of any length. */
struct sniffer {
    bool expects_tls; /* may be set first: what only a lax server takes for TLS then counts too */
    enum protocol protocol;
    enum {
        SNIFF_START,
        SNIFF_TLS_VERSION,
        SNIFF_BLANKS,
        SNIFF_METHOD,
        SNIFF_TARGET,
    } place;
    char opening[16];
    size_t opening_length;
    size_t version_matched;
    unsigned char last_byte;
    bool has_url;
};

void sniff(struct sniffer *sniffer, const char *bytes, size_t length);

enum resemblance {
    UNLIKE_HTTP,
    MAY_START_HTTP, /* as "PO" may */
    STARTS_LIKE_HTTP,
};

/* How much the first bytes look like those of a common request. */
enum resemblance sniff_resemblance(const struct sniffer *sniffer);

/* Was the first line a request with no HTTP version, as in HTTP/0.9? Servers take those too. */
bool sniff_is_old_request(const struct sniffer *sniffer, bool expects_http);
