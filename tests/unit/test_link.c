#include "unit.h"

#include "audit/link.h"
#include "base/clock.h"

#define ZEROS "0000000000000000000000000000000000000000000000000000000000000000"

static bool is_sound(const char *line, size_t length)
{
    struct link link;
    return link_parse(line, length, &link) && link_matches(line, length, &link);
}

static bool parses_with(const char *seq, const char *hash, struct link *link)
{
    auto_buffer struct buffer line = {0};
    buffer_printf(&line, "{\"a\":1,\"seq\":%s,\"prev\":\"" ZEROS "\",\"hash\":\"%s\"}", seq, hash);
    return link_parse(line.data, line.length, link);
}

TEST(the_digest_is_sha256)
{
    assert_string_equal(digest_of("abc", 3).hex,
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(the_first_line_has_the_documented_form)
{
    static const char hashed[] = "{\"a\":1,\"seq\":1,\"prev\":\"" ZEROS "\"";
    auto_buffer struct buffer line = {0};
    auto_buffer struct buffer expected = {0};
    struct link last = link_origin();
    link_append_line(&line, "{\"a\":1}", &last);
    buffer_printf(&expected, "%s,\"hash\":\"%s\"}\n", hashed,
                  digest_of(hashed, strlen(hashed)).hex);
    assert_string_equal(line.data, expected.data);
}

TEST(each_line_reads_back_whole_or_from_its_end)
{
    uint64_t seed = 1;
    auto_buffer struct buffer record = {0};
    struct link last = link_origin();
    for (int round = 0; round < 1000; round++) {
        /* Text that imitates a link, and numbers of every length. */
        auto_buffer struct buffer object = {0};
        buffer_printf(&object, "{\"x\":{\"a\":0,\"seq\":7,\"hash\":\"" ZEROS "\"},\"y\":\"%*s\"}",
                      (int)random_below(&seed, 300), "");
        last.seq = random_below(&seed, (uint64_t)1 << random_below(&seed, 53));
        struct link before = last;
        size_t start = record.length;
        link_append_line(&record, object.data, &last);
        const char *line = record.data + start;
        size_t length = record.length - start - 1;
        assert_true(is_sound(line, length));
        size_t tail = smaller(length, LINK_BYTES_MAX);
        struct link link;
        assert_true(link_parse(line + length - tail, tail, &link));
        assert_int_equal(link.seq, before.seq + 1);
        assert_string_equal(link.prev.hex, before.hash.hex);
        assert_string_equal(link.hash.hex, last.hash.hex);
    }
}

TEST(no_flipped_bit_and_no_cut_goes_unseen)
{
    auto_buffer struct buffer line = {0};
    struct link last = link_origin();
    link_append_line(&line, "{\"event\":\"finished\"}", &last);
    size_t length = line.length - 1;
    unsigned char *bytes = (unsigned char *)line.data;
    for (size_t at = 0; at < length; at++) {
        assert_false(is_sound(line.data, at));
        assert_false(is_sound(line.data + at + 1, length - at - 1));
        for (unsigned bit = 1; bit < 256; bit *= 2) {
            bytes[at] ^= (unsigned char)bit;
            assert_false(is_sound(line.data, length));
            bytes[at] ^= (unsigned char)bit;
        }
    }
    assert_true(is_sound(line.data, length));
}

TEST(numbers_and_digests_are_read_strictly)
{
    struct link link;
    assert_true(parses_with("999999999999999999", ZEROS, &link));
    assert_int_equal(link.seq, 999999999999999999);
    static const char *const numbers[] = {"", "0", "-1", "1.0", " 1", "18446744073709551617"};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        assert_false(parses_with(numbers[i], ZEROS, &link));
    char digest[] = ZEROS;
    assert_false(parses_with("1", digest + 1, &link));
    assert_false(parses_with("1", ZEROS "0", &link));
    digest[9] = 'A';
    assert_false(parses_with("1", digest, &link));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_digest_is_sha256),
        cmocka_unit_test(the_first_line_has_the_documented_form),
        cmocka_unit_test(each_line_reads_back_whole_or_from_its_end),
        cmocka_unit_test(no_flipped_bit_and_no_cut_goes_unseen),
        cmocka_unit_test(numbers_and_digests_are_read_strictly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
