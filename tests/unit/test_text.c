#include "unit.h"

#include <jansson.h>

#include "base/text.h"

#define REPLACED "\xef\xbf\xbd"

/* Writes any value in `size` bytes, whether or not UTF-8 permits that. */
static void encode(uint32_t value, size_t size, char *bytes)
{
    static const uint32_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    for (size_t i = size - 1; i > 0; i--, value >>= 6)
        bytes[i] = (char)(0x80 | (value & 0x3f));
    bytes[0] = (char)(leads[size] | value);
}

static bool jansson_accepts(const char *bytes, size_t length)
{
    json_t *string = json_stringn(bytes, length);
    bool accepted = string != NULL;
    json_decref(string);
    return accepted;
}

TEST(only_the_shortest_form_of_a_scalar_value_decodes)
{
    static const uint32_t ends[] = {0, 1U << 7, 1U << 11, 1U << 16, 1U << 21};
    for (size_t size = 1; size <= 4; size++) {
        for (uint32_t value = 0; value < ends[size]; value++) {
            char bytes[4];
            uint32_t decoded;
            encode(value, size, bytes);
            bool valid = value >= ends[size - 1] && value <= 0x10ffff && value >> 11 != 0x1b;
            assert_int_equal(utf8_decode(bytes, size, &decoded), valid ? size : 0);
            if (valid)
                assert_int_equal(decoded, value);
            if (size > 1)
                assert_int_equal(utf8_decode(bytes, size - 1, &decoded), 0);
        }
    }
}

TEST(each_bad_byte_is_replaced)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"na\xc3\xafve", "na\xc3\xafve"},
        {"x\xffy", "x" REPLACED "y"},
        {"\xe2\x82", REPLACED REPLACED},
        {"\xe2\xc3\xaf", REPLACED "\xc3\xaf"},
        {"\xc0\xaf", REPLACED REPLACED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_buffer struct buffer out = {0};
        text_append_valid(&out, cases[i][0], strlen(cases[i][0]));
        assert_string_equal(buffer_text(&out), cases[i][1]);
    }
}

TEST(any_bytes_become_text_that_json_can_hold)
{
    static const char edges[] = "\0a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xed\xef\xf0\xf4\xf8";
    uint64_t seed = 1;
    for (int round = 0; round < 50000; round++) {
        char bytes[6];
        size_t length = random_below(&seed, sizeof bytes + 1);
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = edges[random_below(&seed, sizeof edges - 1)];
        auto_buffer struct buffer out = {0};
        text_append_valid(&out, bytes, length);
        assert_true(jansson_accepts(buffer_text(&out), out.length));
        bool unchanged = out.length == length && memcmp(buffer_text(&out), bytes, length) == 0;
        assert_int_equal(unchanged, jansson_accepts(bytes, length));
    }
}

TEST(what_could_drive_a_terminal_is_spelt_out)
{
    static const char *const cases[][2] = {
        {"plain \xc3\xaf \xe2\x82\xac", "plain \xc3\xaf \xe2\x82\xac"},
        {"\x1b[2J", "\\x1b[2J"},
        {"a\r\n\t\x7f", "a\\x0d\\x0a\\x09\\x7f"},
        {"\x9b", "\\x9b"},
        {"\xc2\x9b", "\\u009b"},
        {"\xe2\x80\xaetxt\xe2\x80\xac", "\\u202etxt\\u202c"},
        {"\xe2\x81\xa6\xd8\x9c\xe2\x81\xa9", "\\u2066\\u061c\\u2069"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_buffer struct buffer out = {0};
        text_append_escaped(&out, cases[i][0]);
        assert_string_equal(buffer_text(&out), cases[i][1]);
    }
}

TEST(prefixes_and_suffixes_may_be_empty_or_too_long)
{
    assert_true(starts_with("abc", "") && starts_with("abc", "ab") && starts_with("abc", "abc"));
    assert_true(ends_with("abc", "") && ends_with("abc", "bc") && ends_with("abc", "abc"));
    assert_false(starts_with("abc", "abcd") || starts_with("abc", "b"));
    assert_false(ends_with("abc", "zabc") || ends_with("abc", "b"));
}

TEST(amounts_are_worded_in_a_fitting_unit)
{
    assert_string_equal(phrase_bytes(1023).text, "1023 bytes");
    assert_string_equal(phrase_bytes(1024).text, "1 KiB");
    assert_string_equal(phrase_bytes(UINT64_C(1536) << 20).text, "1.5 GiB");
    assert_string_equal(phrase_bytes(UINT64_C(1) << 50).text, "1024 TiB");
    assert_string_equal(phrase_milliseconds(999).text, "999 ms");
    assert_string_equal(phrase_milliseconds(1500).text, "1.5 s");
    assert_string_equal(phrase_milliseconds(86400001).text, "86400.001 s");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_shortest_form_of_a_scalar_value_decodes),
        cmocka_unit_test(each_bad_byte_is_replaced),
        cmocka_unit_test(any_bytes_become_text_that_json_can_hold),
        cmocka_unit_test(what_could_drive_a_terminal_is_spelt_out),
        cmocka_unit_test(prefixes_and_suffixes_may_be_empty_or_too_long),
        cmocka_unit_test(amounts_are_worded_in_a_fitting_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
