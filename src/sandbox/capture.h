/* What is kept of one output stream: its head, its tail and its length. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

struct capture {
    uint64_t limit; /* bytes of head and tail together */
    uint64_t total;
    struct buffer head;
    struct buffer tail; /* grows to twice its share before it is cut back */
};

void capture_add(struct capture *capture, const char *bytes, size_t length);

bool capture_is_truncated(const struct capture *capture);

/* Appends what was kept as valid UTF-8, with a line that says how much is missing between. */
void capture_text(const struct capture *capture, struct buffer *out);

void capture_free(struct capture *capture);
