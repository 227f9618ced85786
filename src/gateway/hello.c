#include "gateway/hello.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "gateway/cursor.h"

enum {
    RECORD_HEADER_BYTES = 5,
    CLIENT_HELLO = 1,
    VERSION_AND_RANDOM_BYTES = 34,
    SERVER_NAME_EXTENSION = 0,
    HOST_NAME_ENTRY = 0,
};

/* Exactly one name: with two, we might check one and the server use the other. */
static bool read_server_name(struct cursor extension, struct host *name)
{
    struct cursor list = cursor_counted(&extension, 2);
    bool is_host_name = cursor_number(&list, 1) == HOST_NAME_ENTRY;
    struct cursor text = cursor_counted(&list, 2);
    if (!is_host_name || list.overran || list.left > 0 || extension.left > 0)
        return false;
    /* The standard forbids addresses here, yet some clients send them, IPv6 without brackets. */
    struct address address;
    if (address_parse(&address, (const char *)text.at, text.left)) {
        *name = host_of_address(&address);
        return true;
    }
    return host_parse(name, (const char *)text.at, text.left, &(struct error){0}) == 0;
}

static enum hello_outcome read_hello(struct cursor hello, struct host *name)
{
    cursor_take(&hello, VERSION_AND_RANDOM_BYTES);
    cursor_counted(&hello, 1); /* the session */
    cursor_counted(&hello, 2); /* the ciphers */
    cursor_counted(&hello, 1); /* the compression methods */
    struct cursor extensions = hello.left > 0 ? cursor_counted(&hello, 2) : hello;
    enum hello_outcome outcome = HELLO_NAMELESS;
    while (extensions.left > 0) {
        uint64_t type = cursor_number(&extensions, 2);
        struct cursor extension = cursor_counted(&extensions, 2);
        if (type != SERVER_NAME_EXTENSION)
            continue;
        if (outcome == HELLO_NAMED || !read_server_name(extension, name))
            return HELLO_BAD;
        outcome = HELLO_NAMED;
    }
    return extensions.overran || hello.overran || hello.left > 0 ? HELLO_BAD : outcome;
}

enum hello_outcome hello_parse(const void *bytes, size_t length, struct host *name)
{
    auto_buffer struct buffer joined = {0};
    struct cursor records = {.at = bytes, .left = smaller(length, HELLO_BYTES_MAX)};
    for (;;) {
        uint64_t type = cursor_number(&records, 1);
        uint64_t version = cursor_number(&records, 2);
        if (!records.overran && (type != TLS_HANDSHAKE || version >> 8 != TLS_MAJOR_VERSION))
            return HELLO_BAD;
        struct cursor fragment = cursor_counted(&records, 2);
        if (records.overran)
            return length >= HELLO_BYTES_MAX ? HELLO_BAD : HELLO_MORE;
        buffer_append(&joined, fragment.at, fragment.left);
        struct cursor message = {.at = (const uint8_t *)joined.data, .left = joined.length};
        if (fragment.left == 0 || joined.failed || cursor_number(&message, 1) != CLIENT_HELLO)
            return HELLO_BAD;
        struct cursor hello = cursor_counted(&message, 3);
        if (!message.overran)
            return message.left > 0 ? HELLO_BAD : read_hello(hello, name);
    }
}

bool hello_is_lookalike(const void *bytes, size_t length)
{
    struct cursor record = {.at = bytes, .left = length};
    cursor_take(&record, RECORD_HEADER_BYTES);
    return cursor_number(&record, 1) != CLIENT_HELLO && !record.overran;
}
