/* Scrubs the WebSocket frames that a server sends, also of a secret that spans several. */
#pragma once

#include "gateway/scrub.h"

/* Set `scrubber.needles`; the rest starts as zero. */
struct frames {
    struct scrubber scrubber;
    uint64_t left; /* of the frame at hand */
    bool in_frame;
    bool is_final; /* that frame ends its message */
    bool in_message;
    uint8_t opcode; /* for the next frame that we write */
};

/* Moves what it can from `in` to `out`. Returns false for frames that it cannot read. */
bool frames_scrub(struct frames *frames, struct buffer *in, struct buffer *out);
