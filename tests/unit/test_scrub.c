#include "unit.h"

#include "../fuzz/scrub_model.h"
#include "base/base64.h"

static struct needles needles;

static void given(const char *value, const char *stand_in)
{
    needles_free(&needles);
    assert_int_equal(needles_add_secret(&needles, value, stand_in), 0);
}

static void assert_scrubs(const char *text, const char *expected)
{
    for (uint64_t way = 0; way < 8; way++) {
        auto_buffer struct buffer out = {0};
        scrub_pieces(&needles, (struct pieces){text, strlen(text), way}, &out);
        assert_string_equal(out.data, expected);
    }
}

TEST(a_secret_becomes_its_stand_in_or_asterisks)
{
    given("Real-Value", "a-stand-in");
    assert_scrubs("Real-Value, xREAL-VALUEreal-valuex Real-Valu",
                  "a-stand-in, xa-stand-ina-stand-inx Real-Valu");
    given("key", "a-longer-stand-in");
    assert_scrubs("keys: key", "***s: ***");
    assert_int_equal(needles_add(&needles, "", ""), -EINVAL);
}

TEST(masking_one_secret_does_not_hide_another)
{
    given("abcabc", "");
    assert_int_equal(needles_add_secret(&needles, "bcxyz", ""), 0);
    assert_scrubs("-abcabcabcxyz-", "-************-");
}

TEST(the_forms_in_which_servers_echo)
{
    static const char *const cases[][2] = {
        {"a/b+c=d~e!", "a%2Fb%2Bc%3Dd~e%21"},
        {"a/b+c=d~e!", "a/b%2bc%3dd~e%21"},
        {"a/b+c=d~e!", "a%2Fb%2Bc%3Dd~e!"},
        {"a/b+c=d~e*", "a%2Fb%2Bc%3Dd%7Ee*"}, /* URLSearchParams, and Java's URLEncoder */
        {"two words", "two%20words"},
        {"two words", "two+words"},
        {"a\"b\\c/d", "a\\\"b\\\\c/d"},
        {"a\"b\\c/d", "a\\\"b\\\\c\\/d"},
        {"a<b&c+d=", "a\\u003cb\\u0026c+d="},
        {"a<b&c+d=", "a\\u003Cb\\u0026c\\u002Bd="},
        {"a<b&c+d=", "a\\u003cb\\u0026c+d\\u003d"},
        {"a\"b&c\\d", "a\\\"b\\u0026c\\\\d"},  /* Go */
        {"p\xc3\xa4ssword", "p\\u00e4ssword"}, /* Python and PHP */
        {"key\xf0\x9f\x94\x91", "key\\ud83d\\udd11"},
        {"a<b&c'd\"", "a&lt;b&amp;c&#x27;d&quot;"},
        {"secret", "736563726574"},
        {"\?\?\?>>>", "Pz8/Pj4+"},
        {"\?\?\?>>>", "Pz8_Pj4-"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char stars[64] = "";
        memset(stars, '*', strlen(cases[i][1]));
        given(cases[i][0], "");
        assert_scrubs(cases[i][1], stars);
    }
}

TEST(base64_at_any_offset_decodes_to_the_stand_in)
{
    given("{real-value-of-a-key}", "{stand-in-for-a-key!}");
    for (int before = 0; before < 3; before++) {
        auto_buffer struct buffer plain = {0};
        auto_buffer struct buffer text = {0};
        auto_buffer struct buffer out = {0};
        buffer_printf(&plain, "%.*s{real-value-of-a-key} and more", before, "ab");
        base64_encode(&text, plain.data, plain.length);
        scrub_whole(&needles, text.data, text.length, &out);
        buffer_truncate(&plain, 0);
        assert_true(base64_decode(&plain, out.data, out.length));
        assert_contains(plain.data, "{stand-in-for-a-key!} and more");
    }
}

static size_t held_back_of(const char *text)
{
    struct scrubber scrubber = {.needles = &needles};
    auto_buffer struct buffer out = {0};
    scrub(&scrubber, text, strlen(text), false, &out);
    scrubber_free(&scrubber);
    return strlen(text) - out.length;
}

TEST(what_is_held_back_does_not_tell_how_good_a_guess_is)
{
    static const char value[] = "sk-0123456789_abcdef";
    given(value, "");
    for (int length = 0; length < (int)sizeof value; length++)
        for (int right = 0; right <= length; right++) {
            auto_buffer struct buffer guess = {0};
            buffer_printf(&guess, "echo: %.*s%.*s", right, value, length - right,
                          "ZZZZZZZZZZZZZZZZZZZZ");
            assert_int_equal(held_back_of(guess.data), length);
        }
}

TEST(whole_lines_pass_at_once_and_a_long_word_in_part)
{
    given("two words", "");
    assert_int_equal(held_back_of("data: two word\n"), 0);
    auto_buffer struct buffer word = {0};
    buffer_printf(&word, "%01000d", 0);
    assert_int_equal(held_back_of(word.data), needles.longest - 1);
}

static void append_at_random(struct buffer *out, uint64_t length, uint64_t *seed)
{
    while (length-- > 0)
        buffer_append(out, &"aaaAAbb \xe9"[random_below(seed, 9)], 1);
}

TEST(scrubbing_agrees_with_a_model)
{
    for (uint64_t seed = 0, round = 0; round < 2000; round++) {
        auto_buffer struct buffer text = {0};
        auto_buffer struct buffer expected = {0};
        auto_buffer struct buffer got = {0};
        needles_free(&needles);
        for (uint64_t count = 1 + random_below(&seed, 3); count > 0; count--) {
            append_at_random(&text, random_below(&seed, 20), &seed);
            size_t start = text.length;
            append_at_random(&text, 1 + random_below(&seed, 12), &seed);
            assert_int_equal(needles_add(&needles, text.data + start, "0123"), 0);
        }
        append_at_random(&text, random_below(&seed, 20), &seed);
        model_scrub(&needles, text.data, text.length, &expected);
        scrub_pieces(&needles, (struct pieces){text.data, text.length, round % 50}, &got);
        assert_string_equal(got.data, expected.data);
        for (size_t i = 0; i < needles.count; i++)
            assert_null(strcasestr(got.data, needles.items[i].text));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_becomes_its_stand_in_or_asterisks),
        cmocka_unit_test(masking_one_secret_does_not_hide_another),
        cmocka_unit_test(the_forms_in_which_servers_echo),
        cmocka_unit_test(base64_at_any_offset_decodes_to_the_stand_in),
        cmocka_unit_test(what_is_held_back_does_not_tell_how_good_a_guess_is),
        cmocka_unit_test(whole_lines_pass_at_once_and_a_long_word_in_part),
        cmocka_unit_test(scrubbing_agrees_with_a_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
