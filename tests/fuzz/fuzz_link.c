/* The input is a line of the record, and then the content of one. */
#include "fuzz.h"

#include "audit/link.h"
#include "base/clock.h"

static bool same_link(const struct link *a, const struct link *b)
{
    return a->seq == b->seq && strcmp(a->prev.hex, b->prev.hex) == 0 &&
           strcmp(a->hash.hex, b->hash.hex) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *given = (const char *)data;
    size_t tail = smaller(size, LINK_BYTES_MAX);
    struct link link;
    struct link again;
    bool parsed = link_parse(given, size, &link);
    assert(link_parse(given + size - tail, tail, &again) == parsed);
    if (parsed) {
        assert(link.seq > 0 && same_link(&link, &again));
        link_matches(given, size, &link);
    }

    auto_free char *object = input_text(data, size);
    if (!object[0])
        return 0;
    auto_buffer struct buffer line = {0};
    struct link last = link_origin();
    link_append_line(&line, object, &last);
    assert(link_parse(line.data, line.length - 1, &link) && same_link(&link, &last));
    assert(link_matches(line.data, line.length - 1, &link));
    return 0;
}
