/* The input is a line with a secret, one with another, and a reply: a body, or WebSocket frames. */
#include "fuzz.h"

#include "scrub_model.h"

enum {
    VALUE_BYTES_MAX = 24
};

static void take_secret(struct needles *needles, struct pieces *input, bool with_forms)
{
    const char *end = memchr(input->rest, '\n', smaller(input->left, VALUE_BYTES_MAX));
    size_t length = end ? (size_t)(end - input->rest) : 0;
    auto_free char *value = input_text((const uint8_t *)input->rest, length);
    input->rest += length + (end != NULL);
    input->left -= length + (end != NULL);
    int status = (with_forms ? needles_add_secret : needles_add)(needles, value, "stand-in");
    assert(status == (value[0] ? 0 : -EINVAL));
}

static void check_body(const struct needles *needles, struct pieces reply)
{
    auto_buffer struct buffer expected = {0};
    auto_buffer struct buffer got = {0};
    model_scrub(needles, reply.rest, reply.left, &expected);
    scrub_pieces(needles, reply, &got);
    assert(got.length == reply.left && same_content(&got, &expected));
}

static void check_frames(const struct needles *needles, struct pieces reply)
{
    auto_buffer struct buffer expected = {0};
    auto_buffer struct buffer frames = {0};
    auto_buffer struct buffer got = {0};
    bool is_valid = model_messages(needles, reply.rest, reply.left, &expected);
    bool was_read = scrub_frame_pieces(needles, reply, &frames);
    assert(is_valid || !was_read);
    assert(model_messages(NULL, buffer_text(&frames), frames.length, &got));
    assert(same_content(&got, &expected));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct needles needles = {0};
    struct pieces input = {(const char *)data, size, size % 8 < 2 ? size % 8 : size};
    take_secret(&needles, &input, size % 3 == 0);
    take_secret(&needles, &input, false);
    if (needles.count > 0) {
        check_body(&needles, input);
        check_frames(&needles, input);
    }
    needles_free(&needles);
    return 0;
}
