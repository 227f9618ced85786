/* The input is a client's first bytes. It is also taken for the body of a ClientHello. */
#include "fuzz.h"

#include "gateway/sniff.h"
#include "records.h"

static void check_sniffer(const char *bytes, size_t size)
{
    struct sniffer whole = {0}, split = {0};
    struct pieces pieces = {bytes, size, size + 1};
    auto_buffer struct buffer piece = {0};
    sniff(&whole, bytes, size);
    for (; pieces_next(&pieces, &piece); buffer_truncate(&piece, 0))
        sniff(&split, piece.data, piece.length);
    assert(whole.protocol == split.protocol);
    assert(sniff_resemblance(&whole) == sniff_resemblance(&split));
    assert(whole.protocol == PROTOCOL_TLS || size < 2 || memcmp(bytes, "\x16\3", 2) != 0);

    const char *version = memmem(bytes, size, " HTTP/1", 7);
    if (version && memcmp(bytes, "GET ", 4) == 0 && !memchr(bytes, '\n', (size_t)(version - bytes)))
        assert(whole.protocol == PROTOCOL_HTTP);
}

/* Once there is a verdict, nothing that follows changes it. */
static void check_prefixes(const char *bytes, size_t size)
{
    struct pieces pieces = {bytes, size, size + 2};
    auto_buffer struct buffer prefix = {0};
    struct host first = {0};
    enum hello_outcome verdict = HELLO_MORE;
    while (pieces_next(&pieces, &prefix)) {
        struct host name = {0};
        enum hello_outcome outcome = hello_parse(prefix.data, prefix.length, &name);
        assert(verdict == HELLO_MORE || (outcome == verdict && strcmp(name.text, first.text) == 0));
        verdict = outcome;
        first = name;
    }
}

static enum hello_outcome parse_in_records(const struct buffer *message, uint64_t way,
                                           struct host *name)
{
    auto_buffer struct buffer records = {0};
    write_records(&records, (struct pieces){message->data, message->length, way});
    assert(hello_parse(records.data, records.length - 1, name) == HELLO_MORE);
    return hello_parse(records.data, records.length, name);
}

static void check_body(const char *bytes, size_t size)
{
    auto_buffer struct buffer message = {0};
    buffer_append(&message, (uint8_t[]){1, 0, (uint8_t)(size >> 8), (uint8_t)size}, 4);
    buffer_append(&message, bytes, size);
    struct host name = {0}, split = {0}, again;
    enum hello_outcome outcome = parse_in_records(&message, IN_ONE_PIECE, &name);
    assert(outcome != HELLO_MORE && outcome == parse_in_records(&message, size + 1, &split));
    assert(strcmp(name.text, split.text) == 0 && (outcome != HELLO_NAMELESS || !name.text[0]));
    if (outcome != HELLO_NAMED)
        return;
    assert(host_parse(&again, name.text, strlen(name.text), &(struct error){0}) == 0);
    assert(strcmp(again.text, name.text) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_sniffer((const char *)data, size);
    check_prefixes((const char *)data, size);
    /* In records of one byte it is six times as long. */
    check_body((const char *)data, smaller(size, HELLO_BYTES_MAX / 8));
    return 0;
}
