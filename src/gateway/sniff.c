#include "gateway/sniff.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "gateway/hello.h"

#define VERSION_PREFIX "HTTP/"

enum {
    LAX_VERSION_END = 0x10 /* Go takes any record version below this. */
};

/* This is as lax as a server might be: what it misses passes unchecked. */
static bool is_blank(unsigned char byte)
{
    return isspace(byte);
}

static bool is_token(unsigned char byte)
{
    return isalnum(byte) || (byte && strchr("!#$%&'*+-.^_`|~", byte));
}

static enum protocol look_for_version(struct sniffer *sniffer, unsigned char byte)
{
    size_t *matched = &sniffer->version_matched;
    sniffer->has_url |= sniffer->last_byte == ':' && byte == '/';
    sniffer->last_byte = byte;
    if (*matched == strlen(VERSION_PREFIX) && isdigit(byte))
        return byte == '2' && starts_with(sniffer->opening, "PRI * HTTP/2") ? PROTOCOL_HTTP2
                                                                            : PROTOCOL_HTTP;
    bool goes_on = *matched < strlen(VERSION_PREFIX) && toupper(byte) == VERSION_PREFIX[*matched];
    *matched = goes_on ? *matched + 1 : toupper(byte) == VERSION_PREFIX[0];
    return byte == '\n' ? PROTOCOL_OTHER : PROTOCOL_UNKNOWN;
}

static enum protocol sniff_byte(struct sniffer *sniffer, unsigned char byte)
{
    if (sniffer->place == SNIFF_TLS_VERSION)
        return byte == TLS_MAJOR_VERSION || (sniffer->expects_tls && byte < LAX_VERSION_END)
                   ? PROTOCOL_TLS
                   : PROTOCOL_OTHER;
    if (sniffer->place == SNIFF_START &&
        (byte == TLS_HANDSHAKE || (sniffer->expects_tls && byte == TLS_ALERT))) {
        sniffer->place = SNIFF_TLS_VERSION;
        return PROTOCOL_UNKNOWN;
    }
    if (sniffer->place < SNIFF_METHOD) {
        sniffer->place = is_blank(byte) ? SNIFF_BLANKS : SNIFF_METHOD;
        if (sniffer->place == SNIFF_BLANKS)
            return PROTOCOL_UNKNOWN;
    }
    if (sniffer->opening_length < sizeof sniffer->opening - 1)
        sniffer->opening[sniffer->opening_length++] = (char)byte;
    if (sniffer->place == SNIFF_TARGET)
        return look_for_version(sniffer, byte);
    if (is_blank(byte) && byte != '\n')
        sniffer->place = SNIFF_TARGET;
    return sniffer->place == SNIFF_TARGET || is_token(byte) ? PROTOCOL_UNKNOWN : PROTOCOL_OTHER;
}

void sniff(struct sniffer *sniffer, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length && sniffer->protocol == PROTOCOL_UNKNOWN; i++)
        sniffer->protocol = sniff_byte(sniffer, (unsigned char)bytes[i]);
}

enum resemblance sniff_resemblance(const struct sniffer *sniffer)
{
    static const char *const methods[] = {
        "CONNECT ", "DELETE ", "GET ", "HEAD ", "OPTIONS ", "PATCH ", "POST ", "PUT ", "TRACE ",
    };
    const char *opening = sniffer->opening;
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (starts_with(methods[i], opening))
            return MAY_START_HTTP;
        if (starts_with(opening, methods[i]))
            return strchr("/*h", opening[strlen(methods[i])]) ? STARTS_LIKE_HTTP : MAY_START_HTTP;
    }
    return UNLIKE_HTTP;
}

bool sniff_is_old_request(const struct sniffer *sniffer, bool expects_http)
{
    bool is_get =
        starts_with(sniffer->opening, "GET") && is_blank((unsigned char)sniffer->opening[3]);
    return sniffer->protocol == PROTOCOL_OTHER && sniffer->place == SNIFF_TARGET &&
           (is_get ? expects_http || sniffer->has_url
                   : expects_http && sniff_resemblance(sniffer) == STARTS_LIKE_HTTP);
}
