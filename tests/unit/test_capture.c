#include "unit.h"

#include "base/clock.h"
#include "sandbox/capture.h"

#define auto_capture __attribute__((cleanup(capture_free)))

static void assert_keeps(const struct capture *capture, const char *expected)
{
    auto_buffer struct buffer text = {0};
    capture_text(capture, &text);
    assert_string_equal(buffer_text(&text), expected);
}

TEST(the_head_and_the_tail_are_kept)
{
    static const struct {
        uint64_t limit;
        const char *stream, *kept;
    } cases[] = {
        {4, "", ""},
        {4, "abcd", "abcd"},
        {4, "abcdef", "ab\n[... 2 bytes left out ...]\nef"},
        {5, "abcdefg", "ab\n[... 2 bytes left out ...]\nefg"},
        {1, "abc", "\n[... 2 bytes left out ...]\nc"},
        {0, "abc", ""},
        {UINT64_MAX, "abc", "abc"},
        {4, "a\xc3\xafz", "a\xc3\xafz"},
        {4, "a\xc3\xaf\xc3\xafz", "a\n[... 4 bytes left out ...]\nz"},
        {4, "a\xff", "a\xef\xbf\xbd"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_capture struct capture capture = {.limit = cases[i].limit};
        capture_add(&capture, cases[i].stream, strlen(cases[i].stream));
        assert_keeps(&capture, cases[i].kept);
        assert_int_equal(capture_is_truncated(&capture), strlen(cases[i].stream) > cases[i].limit);
    }
}

/* The model has the whole stream, which is valid UTF-8, and moves each cut to a character's edge.
 */
static void model(const char *stream, size_t length, size_t limit, struct buffer *out)
{
    if (length <= limit) {
        buffer_append_text(out, stream);
        return;
    }
    size_t head_end = limit / 2;
    size_t tail_start = length - (limit - head_end);
    while ((stream[head_end] & 0xc0) == 0x80)
        head_end--;
    while ((stream[tail_start] & 0xc0) == 0x80)
        tail_start++;
    buffer_printf(out, "%.*s\n[... %zu bytes left out ...]\n%s", (int)head_end, stream,
                  tail_start - head_end, stream + tail_start);
}

TEST(any_text_in_any_pieces_agrees_with_the_model)
{
    static const char *const characters[] = {
        "a", "b", "\n", "\xc3\xaf", "\xe2\x82\xac", "\xf0\x9f\x90\x9a",
    };
    uint64_t seed = 1;
    for (int round = 0; round < 10000; round++) {
        auto_buffer struct buffer stream = {0};
        for (uint64_t left = random_below(&seed, 80); left > 0; left--)
            buffer_append_text(&stream, characters[random_below(&seed, COUNT_OF(characters))]);

        auto_capture struct capture capture = {.limit = 1 + random_below(&seed, 60)};
        uint64_t longest = 1 + random_below(&seed, 50);
        for (size_t at = 0, piece; at < stream.length; at += piece) {
            piece = smaller(random_below(&seed, longest + 1), stream.length - at);
            capture_add(&capture, stream.data + at, piece);
        }
        auto_buffer struct buffer expected = {0};
        model(buffer_text(&stream), stream.length, capture.limit, &expected);
        assert_keeps(&capture, buffer_text(&expected));
        assert_int_equal(capture.total, stream.length);
    }
}

TEST(a_flood_takes_memory_in_proportion_to_the_limit)
{
    static const char flood[8192];
    auto_capture struct capture capture = {.limit = 1024};
    uint64_t seed = 1;
    for (int round = 0; round < 10000; round++)
        capture_add(&capture, flood, random_below(&seed, sizeof flood));
    assert_in_range(capture.head.capacity + capture.tail.capacity, 1024, 4 * 1024);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_head_and_the_tail_are_kept),
        cmocka_unit_test(any_text_in_any_pieces_agrees_with_the_model),
        cmocka_unit_test(a_flood_takes_memory_in_proportion_to_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
