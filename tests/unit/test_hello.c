#include "unit.h"

#include <openssl/ssl.h>

#include "../fuzz/records.h"

#define NAMED_A "\0\0\0\6\0\4\0\0\1a"

enum {
    RECORD_HEADER_BYTES = 5
};

static struct host name;

/* What OpenSSL sends first, without the header of its record. */
static struct buffer real_hello(const char *server_name, int highest_version)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *tls = SSL_new(context);
    SSL_set_bio(tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    assert_true(SSL_set_max_proto_version(tls, highest_version));
    assert_true(!server_name || SSL_set_tlsext_host_name(tls, server_name));
    assert_int_equal(SSL_get_error(tls, SSL_connect(tls)), SSL_ERROR_WANT_READ);
    char *bytes;
    size_t length = (size_t)BIO_get_mem_data(SSL_get_wbio(tls), &bytes);
    struct buffer message = {0};
    buffer_append(&message, bytes + RECORD_HEADER_BYTES, length - RECORD_HEADER_BYTES);
    SSL_free(tls);
    SSL_CTX_free(context);
    return message;
}

static enum hello_outcome outcome_of(const struct buffer *message, uint64_t way)
{
    auto_buffer struct buffer records = {0};
    write_records(&records, (struct pieces){message->data, message->length, way});
    name = (struct host){0};
    return hello_parse(records.data, records.length, &name);
}

static enum hello_outcome outcome_for_name(const char *server_name)
{
    auto_buffer struct buffer message = real_hello(server_name, TLS1_3_VERSION);
    return outcome_of(&message, IN_ONE_PIECE);
}

static enum hello_outcome with_extensions(const char *extensions, size_t length, uint64_t way)
{
    static const char start[] = "\3\3a random of thirty-two bytes ...\0\0\2\x13\1\1\0";
    size_t size = sizeof start - 1 + 2 + length;
    auto_buffer struct buffer message = {0};
    buffer_append(&message, (uint8_t[]){1, 0, (uint8_t)(size >> 8), (uint8_t)size}, 4);
    buffer_append(&message, start, sizeof start - 1);
    buffer_append(&message, (uint8_t[]){(uint8_t)(length >> 8), (uint8_t)length}, 2);
    buffer_append(&message, extensions, length);
    return outcome_of(&message, way);
}

#define WITH_EXTENSIONS(literal) with_extensions(literal, sizeof(literal) - 1, IN_ONE_PIECE)

TEST(a_real_hello_in_any_records_and_any_reads)
{
    for (uint64_t way = 0; way < 24; way++) {
        auto_buffer struct buffer message =
            real_hello("Api.Example.test", way % 2 ? TLS1_2_VERSION : TLS1_3_VERSION);
        auto_buffer struct buffer records = {0};
        write_records(&records, (struct pieces){message.data, message.length, way});
        for (size_t length = 0; length < records.length; length++)
            assert_int_equal(hello_parse(records.data, length, &name), HELLO_MORE);
        buffer_append_text(&records, way % 3 ? "" : "\x17\3\3 early data");
        name = (struct host){0};
        assert_int_equal(hello_parse(records.data, records.length, &name), HELLO_NAMED);
        assert_string_equal(name.text, "api.example.test");
    }
}

TEST(names_are_read_as_rules_read_them)
{
    static const char *const cases[][2] = {
        {"a.test.", "a.test"}, {"127.0.0.1", "127.0.0.1"}, {"::1", "[::1]"}, {"[::1]", "[::1]"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(outcome_for_name(cases[i][0]), HELLO_NAMED);
        assert_string_equal(name.text, cases[i][1]);
    }
    assert_int_equal(outcome_for_name(NULL), HELLO_NAMELESS);
    assert_int_equal(outcome_for_name("a.test:443"), HELLO_BAD);
    assert_int_equal(outcome_for_name("a..test"), HELLO_BAD);
}

TEST(there_is_at_most_one_name)
{
    assert_int_equal(WITH_EXTENSIONS(""), HELLO_NAMELESS);
    assert_int_equal(WITH_EXTENSIONS("\0\x17\0\0" NAMED_A), HELLO_NAMED);
    assert_int_equal(WITH_EXTENSIONS(NAMED_A NAMED_A), HELLO_BAD);
    assert_int_equal(WITH_EXTENSIONS("\0\0\0\x0a\0\x08\0\0\1a\0\0\1b"), HELLO_BAD);
    assert_int_equal(WITH_EXTENSIONS("\0\0\0\x0a\0\4\0\0\1a\0\0\1b"), HELLO_BAD);
    assert_int_equal(WITH_EXTENSIONS("\0\0\0\x08\0\6\0\0\3a\0b"), HELLO_BAD);
    assert_int_equal(WITH_EXTENSIONS("\0\0\0\x0b\0\x09\0\0\6::1\0ab"), HELLO_BAD);
    assert_int_equal(WITH_EXTENSIONS("\0\0\0\6\0\4\1\0\1a"), HELLO_BAD);
    assert_int_equal(WITH_EXTENSIONS("\0\0\0\0"), HELLO_BAD);
}

TEST(lengths_must_add_up)
{
    assert_int_equal(WITH_EXTENSIONS(NAMED_A "\1"), HELLO_BAD);
    assert_int_equal(WITH_EXTENSIONS("\0\x17\0\x0b" NAMED_A), HELLO_BAD);
    auto_buffer struct buffer message = real_hello("a.test", TLS1_3_VERSION);
    buffer_append(&message, "\1", 1);
    assert_int_equal(outcome_of(&message, IN_ONE_PIECE), HELLO_BAD);
}

TEST(only_a_hello_may_come_first)
{
    assert_int_equal(hello_parse("\x16\3\1\0\0", 5, &name), HELLO_BAD);
    assert_int_equal(hello_parse("\x16\3\1\0\1\2", 6, &name), HELLO_BAD);
    assert_int_equal(hello_parse("\x16\2\0", 3, &name), HELLO_BAD);
    assert_int_equal(hello_parse("\x16\3\1\0\1\1\x15\3\1", 9, &name), HELLO_BAD);
}

TEST(the_limit_counts_the_headers_of_records)
{
    static const char padded[8192] = NAMED_A "\0\x15\x1f\xf2";
    assert_int_equal(with_extensions(padded, sizeof padded, IN_ONE_PIECE), HELLO_NAMED);
    assert_int_equal(with_extensions(padded, sizeof padded, BYTE_BY_BYTE), HELLO_BAD);
}

TEST(a_lookalike_is_known_by_its_sixth_byte)
{
    assert_false(hello_is_lookalike("\x16\3\0\0\7", 5));
    assert_true(hello_is_lookalike("\x16\3\0\0\7\0", 6));
    assert_false(hello_is_lookalike("\x16\3\0\0\7\1", 6));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_real_hello_in_any_records_and_any_reads),
        cmocka_unit_test(names_are_read_as_rules_read_them),
        cmocka_unit_test(there_is_at_most_one_name),
        cmocka_unit_test(lengths_must_add_up),
        cmocka_unit_test(only_a_hello_may_come_first),
        cmocka_unit_test(the_limit_counts_the_headers_of_records),
        cmocka_unit_test(a_lookalike_is_known_by_its_sixth_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
