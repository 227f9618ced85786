#include "unit.h"

#include "../fuzz/scrub_model.h"

#define SECRET "password"

enum {
    FINAL = 0x80,
    TEXT = 1,
    BINARY = 2,
    PING = 9,
};

static struct needles needles;

static void add_frame(struct buffer *out, unsigned first_byte, const char *payload, size_t length)
{
    int size = length < 126 ? 0 : length < 65536 ? 2 : 8;
    size_t marker = size == 0 ? length : size == 2 ? 126 : 127;
    buffer_append(out, (uint8_t[]){(uint8_t)first_byte, (uint8_t)marker}, 2);
    while (size-- > 0)
        buffer_append(out, &(uint8_t){(uint8_t)(length >> 8 * size)}, 1);
    buffer_append(out, payload, length);
}

static bool pass(const char *bytes, size_t length, uint64_t way, struct buffer *out)
{
    assert_int_equal(needles_add(&needles, SECRET, "stand-in"), 0);
    return scrub_frame_pieces(&needles, (struct pieces){bytes, length, way}, out);
}

static void assert_same_but_for_masks(const struct buffer *frames, uint64_t way)
{
    auto_buffer struct buffer out = {0};
    auto_buffer struct buffer expected = {0};
    auto_buffer struct buffer got = {0};
    assert_true(pass(frames->data, frames->length, way, &out));
    assert_true(model_messages(&needles, frames->data, frames->length, &expected));
    assert_true(model_messages(NULL, out.data, out.length, &got));
    assert_string_equal(got.data, expected.data);
    assert_null(strstr(buffer_text(&got), SECRET));
}

TEST(a_secret_across_fragments_and_in_a_ping_between_them)
{
    static const char frames[] = "\1\6a pass\x89\10" SECRET "\0\0\0\2wo\x80\3rd!";
    for (uint64_t way = 0; way < 8; way++) {
        auto_buffer struct buffer out = {0};
        auto_buffer struct buffer got = {0};
        assert_true(pass(frames, sizeof frames - 1, way, &out));
        assert_true(model_messages(NULL, out.data, out.length, &got));
        assert_string_equal(got.data, "[9 8]stand-in[1 11]a stand-in!");
    }
}

TEST(whole_messages_keep_their_frames_at_every_form_of_length)
{
    static const size_t lengths[] = {0, 1, 125, 126, 127, 65535, 65536};
    auto_buffer struct buffer word = {0};
    buffer_printf(&word, "%065536d", 0);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        auto_buffer struct buffer frames = {0};
        auto_buffer struct buffer out = {0};
        add_frame(&frames, FINAL | BINARY, word.data, lengths[i]);
        assert_true(pass(frames.data, frames.length, i, &out));
        assert_true(same_content(&out, &frames));

        /* What was held back may take the last frame into the next form. */
        buffer_truncate(&frames, 0);
        add_frame(&frames, TEXT, SECRET, 4);
        add_frame(&frames, FINAL, word.data, lengths[i]);
        assert_same_but_for_masks(&frames, i);
    }
}

TEST(frames_that_cannot_be_read)
{
    static const char cases[][10] = {
        "\xc1\1a",       /* compressed */
        "\x81\x81keysa", /* masked, as only a client's are */
        "\x80\1a",       /* continues nothing */
        "\1\1a\x81\1b",  /* starts a message within one */
        "\x09\0",        /* a control frame in fragments */
        "\x89\x7e\0\x7e", "\x82\x7f\x80",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (uint64_t way = 0; way < 3; way++) {
            auto_buffer struct buffer out = {0};
            assert_false(pass(cases[i], sizeof cases[i], way, &out));
            assert_int_equal(out.length, 0);
        }
}

static void add_random_message(struct buffer *frames, uint64_t *seed)
{
    static const char *const words[] = {SECRET, "pass", "word", " ", "\n"};
    auto_buffer struct buffer text = {0};
    auto_buffer struct buffer piece = {0};
    for (uint64_t count = random_below(seed, 60); count > 0; count--)
        buffer_append_text(&text, words[random_below(seed, COUNT_OF(words))]);
    struct pieces pieces = {buffer_text(&text), text.length, random_below(seed, 20)};
    unsigned opcode = random_below(seed, 2) ? TEXT : BINARY;
    for (bool is_final = false; !is_final; opcode = 0, buffer_truncate(&piece, 0)) {
        if (random_below(seed, 8))
            pieces_next(&pieces, &piece);
        is_final = pieces.left == 0 && random_below(seed, 2);
        add_frame(frames, opcode | (is_final ? FINAL : 0), piece.data, piece.length);
        if (random_below(seed, 8) == 0)
            add_frame(frames, FINAL | PING, SECRET, random_below(seed, sizeof SECRET));
    }
}

TEST(messages_are_the_same_but_for_masks)
{
    for (uint64_t seed = 0, round = 0; round < 500; round++) {
        auto_buffer struct buffer frames = {0};
        for (int i = 0; i < 3; i++)
            add_random_message(&frames, &seed);
        assert_same_but_for_masks(&frames, round % 20);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_across_fragments_and_in_a_ping_between_them),
        cmocka_unit_test(whole_messages_keep_their_frames_at_every_form_of_length),
        cmocka_unit_test(frames_that_cannot_be_read),
        cmocka_unit_test(messages_are_the_same_but_for_masks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
