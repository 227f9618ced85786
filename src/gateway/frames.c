#include "gateway/frames.h"

#include <endian.h>

#include "base/clock.h"
#include "gateway/cursor.h"

/* RFC 6455, 5.2. */
enum {
    FINAL = 0x80,
    EXTENSION_BITS = 0x70, /* compression would set one */
    OPCODE_BITS = 0x0f,
    CONTINUATION = 0,
    CONTROL = 0x08,
    MASKED = 0x80,
    SHORT_LENGTH_MAX = 125,
    LENGTH_IN_2_BYTES = 126,
    LENGTH_IN_8_BYTES = 127,
};

enum step {
    STEP_BAD,
    STEP_WAITS,
    STEP_MADE
};

static void write_header(struct buffer *out, unsigned first_byte, uint64_t length)
{
    size_t size = length <= SHORT_LENGTH_MAX ? 0 : length <= UINT16_MAX ? 2 : 8;
    uint64_t marker = size == 0 ? length : size == 2 ? LENGTH_IN_2_BYTES : LENGTH_IN_8_BYTES;
    uint64_t big_endian = htobe64(length);
    buffer_append(out, (uint8_t[]){(uint8_t)first_byte, (uint8_t)marker}, 2);
    buffer_append(out, (char *)&big_endian + sizeof big_endian - size, size);
}

static enum step pass_control(struct frames *frames, struct cursor *in, unsigned first_byte,
                              uint64_t length, struct buffer *out)
{
    if (!(first_byte & FINAL) || length > SHORT_LENGTH_MAX)
        return STEP_BAD;
    struct cursor payload = cursor_take(in, length);
    if (in->overran)
        return STEP_WAITS;
    write_header(out, first_byte, length);
    scrub_whole(frames->scrubber.needles, (const char *)payload.at, payload.left, out);
    return STEP_MADE;
}

static enum step read_header(struct frames *frames, struct cursor *in, struct buffer *out)
{
    unsigned first_byte = (unsigned)cursor_number(in, 1);
    uint64_t length = cursor_number(in, 1);
    if ((first_byte & EXTENSION_BITS) || (length & MASKED))
        return STEP_BAD;
    if (length > SHORT_LENGTH_MAX)
        length = cursor_number(in, length == LENGTH_IN_2_BYTES ? 2 : 8);
    if (in->overran)
        return STEP_WAITS;
    if (first_byte & CONTROL)
        return pass_control(frames, in, first_byte, length, out);
    if (length > INT64_MAX || frames->in_message != ((first_byte & OPCODE_BITS) == CONTINUATION))
        return STEP_BAD;
    frames->opcode = frames->in_message ? frames->opcode : first_byte & OPCODE_BITS;
    frames->is_final = first_byte & FINAL;
    frames->in_frame = frames->in_message = true;
    frames->left = length;
    /* By a message's end nothing is held back, so the length of its last frame is known now. */
    if (frames->is_final)
        write_header(out, FINAL | frames->opcode, frames->scrubber.held.length + length);
    return STEP_MADE;
}

static enum step read_payload(struct frames *frames, struct cursor *in, struct buffer *out)
{
    struct cursor piece = cursor_take(in, smaller(in->left, frames->left));
    frames->left -= piece.left;
    frames->in_frame = frames->left > 0;
    if (frames->is_final) {
        frames->in_message = frames->in_frame;
        scrub(&frames->scrubber, (const char *)piece.at, piece.left, !frames->in_frame, out);
    } else {
        auto_buffer struct buffer safe = {0};
        scrub(&frames->scrubber, (const char *)piece.at, piece.left, false, &safe);
        out->failed |= safe.failed;
        if (safe.length > 0) {
            write_header(out, frames->opcode, safe.length);
            buffer_append(out, safe.data, safe.length);
            frames->opcode = CONTINUATION;
        }
    }
    return piece.left == 0 && frames->in_frame ? STEP_WAITS : STEP_MADE;
}

bool frames_scrub(struct frames *frames, struct buffer *in, struct buffer *out)
{
    struct cursor rest = {.at = (const uint8_t *)buffer_text(in), .left = in->length};
    enum step step;
    do {
        struct cursor ahead = rest;
        step =
            frames->in_frame ? read_payload(frames, &ahead, out) : read_header(frames, &ahead, out);
        rest = step == STEP_MADE ? ahead : rest;
    } while (step == STEP_MADE);
    buffer_drop_front(in, in->length - rest.left);
    return step != STEP_BAD && !out->failed;
}
