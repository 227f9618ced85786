#include "sandbox/capture.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

static uint64_t tail_share(const struct capture *capture)
{
    return capture->limit - capture->limit / 2;
}

void capture_add(struct capture *capture, const char *bytes, size_t length)
{
    capture->total += length;
    size_t for_head = smaller(length, capture->limit / 2 - capture->head.length);
    if (for_head > 0)
        buffer_append(&capture->head, bytes, for_head);
    size_t share = tail_share(capture);
    size_t for_tail = smaller(length - for_head, share);
    if (for_tail == 0)
        return;
    struct buffer *tail = &capture->tail;
    if (tail->length / 2 >= share) {
        memmove(tail->data, tail->data + tail->length - share, share);
        buffer_truncate(tail, share);
    }
    buffer_append(tail, bytes + length - for_tail, for_tail);
}

bool capture_is_truncated(const struct capture *capture)
{
    return capture->total > capture->limit;
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* The length of the head without a character that the cut went through. */
static size_t whole_length(const char *text, size_t length)
{
    size_t start = length;
    while (start > 0 && length - start < 3 && continues_character(text[start - 1]))
        start--;
    uint32_t c;
    if (start > 0 && (unsigned char)text[start - 1] >= 0xc0 &&
        utf8_decode(text + start - 1, length - start + 1, &c) == 0)
        return start - 1;
    return length;
}

void capture_text(const struct capture *capture, struct buffer *out)
{
    const char *head = buffer_text(&capture->head);
    size_t tail_length = smaller(capture->tail.length, tail_share(capture));
    const char *tail = buffer_text(&capture->tail) + capture->tail.length - tail_length;
    auto_buffer struct buffer bytes = {.failed = capture->head.failed || capture->tail.failed};
    if (capture_is_truncated(capture) && capture->limit > 0) {
        for (int skipped = 0; skipped < 3 && tail_length && continues_character(*tail); skipped++) {
            tail++;
            tail_length--;
        }
        size_t head_length = whole_length(head, capture->head.length);
        buffer_append(&bytes, head, head_length);
        buffer_printf(&bytes, "\n[... %" PRIu64 " bytes left out ...]\n",
                      capture->total - head_length - tail_length);
    } else {
        buffer_append(&bytes, head, capture->head.length);
    }
    buffer_append(&bytes, tail, tail_length);
    out->failed |= bytes.failed;
    text_append_valid(out, buffer_text(&bytes), bytes.length);
}

void capture_free(struct capture *capture)
{
    buffer_free(&capture->head);
    buffer_free(&capture->tail);
}
