#include "unit.h"

#include <openssl/evp.h>

#include "base/base64.h"

TEST(encoding_agrees_with_openssl_and_decoding_undoes_it)
{
    for (uint64_t seed = 0, round = 0; round < 1000; round++) {
        uint8_t bytes[48], expected[65];
        size_t length = round % sizeof bytes;
        for (size_t i = 0; i < length; i++)
            bytes[i] = (uint8_t)random_below(&seed, 256);
        auto_buffer struct buffer text = {0};
        auto_buffer struct buffer back = {0};
        base64_encode(&text, bytes, length);
        EVP_EncodeBlock(expected, bytes, (int)length);
        assert_string_equal(buffer_text(&text), (char *)expected);
        assert_true(base64_decode(&back, buffer_text(&text), text.length));
        assert_int_equal(back.length, length);
        assert_memory_equal(back.data, bytes, length);
    }
}

TEST(white_space_and_missing_padding_pass)
{
    static const char *const texts[] = {"YWJjZA==", "YWJjZA", " YW\tJj\r\nZA=\n=\n"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        auto_buffer struct buffer out = {0};
        buffer_append_text(&out, ">");
        assert_true(base64_decode(&out, texts[i], strlen(texts[i])));
        assert_string_equal(out.data, ">abcd");
    }
}

TEST(anything_else_is_refused)
{
    static const char texts[][6] = {"YWJjZ", "YQ=YQ", "YWJ-A", "YWJj\0", "YWJj\xff"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        auto_buffer struct buffer out = {0};
        assert_false(base64_decode(&out, texts[i], 5));
        assert_int_equal(out.data[out.length], '\0');
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(encoding_agrees_with_openssl_and_decoding_undoes_it),
        cmocka_unit_test(white_space_and_missing_padding_pass),
        cmocka_unit_test(anything_else_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
