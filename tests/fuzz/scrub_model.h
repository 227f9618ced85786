/* What the scrubber and the WebSocket reader must do, in the plainest way. */
#pragma once

#include "gateway/frames.h"
#include "pieces.h"

/* Where matches overlap, the mask of the one that ends last shows. `needles` may be NULL. */
static inline void model_scrub(const struct needles *needles, const char *bytes, size_t length,
                               struct buffer *out)
{
    size_t start = out->length;
    buffer_append(out, bytes, length);
    for (size_t end = 1; end <= length; end++)
        for (size_t i = 0; needles && i < needles->count; i++) {
            const struct needle *one = &needles->items[i];
            if (one->length <= end && (bytes[end - 1] | 32) == (one->text[one->length - 1] | 32) &&
                strncasecmp(bytes + end - one->length, one->text, one->length) == 0)
                memcpy(out->data + start + end - one->length, one->mask, one->length);
        }
}

static inline void scrub_pieces(const struct needles *needles, struct pieces pieces,
                                struct buffer *out)
{
    struct scrubber scrubber = {.needles = needles};
    auto_buffer struct buffer piece = {0};
    for (; pieces_next(&pieces, &piece); buffer_truncate(&piece, 0))
        scrub(&scrubber, piece.data, piece.length, false, out);
    scrub(&scrubber, "", 0, true, out);
    scrubber_free(&scrubber);
}

static inline bool scrub_frame_pieces(const struct needles *needles, struct pieces pieces,
                                      struct buffer *out)
{
    struct frames frames = {.scrubber.needles = needles};
    auto_buffer struct buffer in = {0};
    bool is_readable = true;
    while (is_readable && pieces_next(&pieces, &in))
        is_readable = frames_scrub(&frames, &in, out);
    scrubber_free(&frames.scrubber);
    return is_readable;
}

/* Returns the size of the header, or 0 if the frame is not all there. */
static inline size_t model_frame(const uint8_t *frame, size_t left, uint64_t *length)
{
    size_t size = left < 2 || frame[1] < 126 ? 2 : frame[1] == 126 ? 4 : 10;
    if (left < size)
        return 0;
    *length = size == 2 ? frame[1] : 0;
    for (size_t i = 2; i < size; i++)
        *length = *length << 8 | frame[i];
    return *length <= left - size ? size : 0;
}

/*
 * Lists the whole messages and control frames that a client would get, each scrubbed if there are
 * `needles`. Returns false at a frame that a client would refuse.
 */
static inline bool model_messages(const struct needles *needles, const char *bytes, size_t left,
                                  struct buffer *out)
{
    auto_buffer struct buffer message = {0};
    const uint8_t *frame = (const uint8_t *)bytes;
    unsigned opcode = 0;
    uint64_t length;
    for (size_t size; (size = model_frame(frame, left, &length));
         frame += size + length, left -= size + length) {
        auto_buffer struct buffer control = {0};
        bool is_final = frame[0] & 0x80, is_control = frame[0] & 8;
        unsigned own = frame[0] & 15;
        if ((frame[0] & 0x70) || (frame[1] & 0x80) ||
            (is_control ? !is_final || length > 125 : !opcode == !own))
            return false;
        struct buffer *payload = is_control ? &control : &message;
        buffer_append(payload, frame + size, length);
        opcode = opcode || is_control ? opcode : own;
        if (!is_final)
            continue;
        buffer_printf(out, "[%u %zu]", is_control ? own : opcode, payload->length);
        model_scrub(needles, payload->data, payload->length, out);
        buffer_truncate(payload, 0);
        opcode = is_control ? opcode : 0;
    }
    return true;
}
