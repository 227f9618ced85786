#include "base/base64.h"

#include <stdint.h>
#include <string.h>

void base64_encode(struct buffer *out, const void *bytes, size_t length)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const uint8_t *next = bytes;
    for (size_t taken; length > 0; next += taken, length -= taken) {
        taken = length < 3 ? length : 3;
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (i < taken ? next[i] : 0);
        char text[4] = {'=', '=', '=', '='};
        for (size_t i = 0; i <= taken; i++)
            text[i] = digits[group >> (18 - 6 * i) & 63];
        buffer_append(out, text, sizeof text);
    }
}

static int digit_value(char c)
{
    if (c >= 'A' && c <= 'Z')
        return c - 'A';
    if (c >= 'a' && c <= 'z')
        return c - 'a' + 26;
    if (c >= '0' && c <= '9')
        return c - '0' + 52;
    return c == '+' ? 62 : c == '/' ? 63 : -1;
}

bool base64_decode(struct buffer *out, const char *text, size_t length)
{
    char *room = buffer_room(out, length);
    size_t made = 0;
    uint32_t bits = 0;
    unsigned bit_count = 0;
    bool is_padded = false;
    for (size_t i = 0; room && i < length; i++) {
        int value = digit_value(text[i]);
        is_padded |= text[i] == '=';
        if (value < 0 && text[i] && strchr("= \t\r\n", text[i]))
            continue;
        if (value < 0 || is_padded) {
            buffer_extend(out, 0);
            return false;
        }
        bits = bits << 6 | (uint32_t)value;
        bit_count += 6;
        if (bit_count >= 8)
            room[made++] = (char)(bits >> (bit_count -= 8) & 0xff);
    }
    if (room)
        buffer_extend(out, made);
    return room && bit_count < 6;
}
