/* Puts a TLS handshake message into records. */
#pragma once

#include "gateway/hello.h"
#include "pieces.h"

/* One record for each piece. */
static inline void write_records(struct buffer *out, struct pieces message)
{
    auto_buffer struct buffer piece = {0};
    for (; pieces_next(&message, &piece); buffer_truncate(&piece, 0)) {
        const uint8_t header[] = {TLS_HANDSHAKE, TLS_MAJOR_VERSION, 1, (uint8_t)(piece.length >> 8),
                                  (uint8_t)piece.length};
        buffer_append(out, header, sizeof header);
        buffer_append(out, piece.data, piece.length);
    }
}
