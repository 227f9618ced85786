/* The input is two texts with a NUL between them. What is left unchanged of each must be equal. */
#include "fuzz.h"

#include "base/clock.h"
#include "review/lines.h"

static void gather_unchanged(const struct lines *lines, struct buffer *out)
{
    for (size_t i = 0; i < lines->count; i++)
        if (!lines->changed[i])
            buffer_append(out, lines->starts[i], line_size(lines, i));
    assert(!lines->changed[lines->count]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *first = input_text(data, size);
    size_t skipped = smaller(strlen(first) + 1, size);
    struct lines old;
    struct lines new;
    assert(lines_split(&old, first, strlen(first)) == 0);
    assert(lines_split(&new, (const char *)data + skipped, size - skipped) == 0);
    assert(lines_compare(&old, &new) == 0);

    auto_buffer struct buffer of_old = {0};
    auto_buffer struct buffer of_new = {0};
    gather_unchanged(&old, &of_old);
    gather_unchanged(&new, &of_new);
    assert(holds_exactly(&of_old, buffer_text(&of_new), of_new.length));
    lines_free(&old);
    lines_free(&new);
    return 0;
}
