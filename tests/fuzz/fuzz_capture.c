/* The input is a limit, the size of a piece, and a stream. How it arrives must not matter. */
#include "fuzz.h"

#include "base/clock.h"
#include "sandbox/capture.h"

static void keep(const char *stream, size_t length, size_t limit, size_t piece, struct buffer *out)
{
    struct capture capture = {.limit = limit};
    for (size_t at = 0; at < length; at += piece) {
        capture_add(&capture, stream + at, smaller(piece, length - at));
        assert(capture.head.length + capture.tail.length <= 3 * limit);
    }
    assert(capture.total == length);
    capture_text(&capture, out);
    capture_free(&capture);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    size_t limit = data[0];
    const char *stream = (const char *)data + 2;
    size_t length = size - 2;
    auto_buffer struct buffer at_once = {0};
    auto_buffer struct buffer in_pieces = {0};
    keep(stream, length, limit, length, &at_once);
    keep(stream, length, limit, data[1] + 1U, &in_pieces);

    assert(holds_exactly(&in_pieces, buffer_text(&at_once), at_once.length));
    assert(is_utf8(buffer_text(&at_once), at_once.length));
    if (length <= limit && is_utf8(stream, length))
        assert(holds_exactly(&at_once, stream, length));
    return 0;
}
