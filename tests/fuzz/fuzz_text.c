/* The input is any bytes. They become valid text, and text with no control character. */
#include "fuzz.h"

#include "base/text.h"

static void check_valid(const char *bytes, size_t length)
{
    auto_buffer struct buffer valid = {0};
    text_append_valid(&valid, bytes, length);
    assert(is_utf8(buffer_text(&valid), valid.length));
    assert(holds_exactly(&valid, bytes, length) == is_utf8(bytes, length));
}

static void check_escaped(const char *text)
{
    auto_buffer struct buffer escaped = {0};
    text_append_escaped(&escaped, text);
    assert(is_utf8(buffer_text(&escaped), escaped.length));
    for (const unsigned char *at = (const unsigned char *)buffer_text(&escaped); *at; at++)
        assert(at[0] >= 0x20 && at[0] != 0x7f && !(at[0] == 0xc2 && at[1] < 0xa0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = input_text(data, size);
    check_valid((const char *)data, size);
    check_escaped(text);
    return 0;
}
