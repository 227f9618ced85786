#include "unit.h"

#include "base/buffer.h"
#include "gateway/dns.h"

#define HEADER "\x12\x34\1\0\0\1\0\0\0\0\0\0"
#define WANTS_IPV4 "\0\1\0\1"
#define QUERY HEADER "\3Api\4test\0" WANTS_IPV4

static struct dns_question question;
static uint8_t message[DNS_BYTES_MAX];

static enum dns_code code_of(const char *bytes, size_t size)
{
    memcpy(message, bytes, size);
    assert_true(dns_parse(&question, message, size));
    return question.code;
}

#define CODE_OF(literal) code_of(literal, sizeof(literal) - 1)

static void assert_answer(enum dns_code code, const char *ipv4, const char *expected, size_t size)
{
    struct address address = ipv4 ? address_of_ipv4(ipv4) : (struct address){0};
    assert_int_equal(dns_answer(message, &question, code, ipv4 ? &address : NULL), size);
    assert_memory_equal(message, expected, size);
}

TEST(an_answer_repeats_the_id_and_the_question_in_its_own_case)
{
    static const char answer[] = "\x12\x34\x81\x80\0\1\0\1\0\0\0\0\3Api\4test\0" WANTS_IPV4
                                 "\xc0\x0c" WANTS_IPV4 "\0\0\0\x3c\0\4\xc6\x12\1\2";
    assert_int_equal(CODE_OF(QUERY), DNS_OK);
    assert_string_equal(question.host.text, "api.test");
    assert_int_equal(question.type, DNS_TYPE_A);
    assert_answer(DNS_OK, "\xc6\x12\1\2", answer, sizeof answer - 1);
}

TEST(records_in_a_query_are_left_out_of_its_answer)
{
    static const char answer[] = "\0\1\x80\x83\0\1\0\0\0\0\0\0\1a\0\0\x1c\0\1";
    assert_int_equal(CODE_OF("\0\1\0\x20\0\1\0\0\0\0\0\1\1a\0\0\x1c\0\1\0\0\x29\4\xd0\0\0\0\0\0\0"),
                     DNS_OK);
    assert_int_equal(question.type, DNS_TYPE_AAAA);
    assert_answer(DNS_NO_SUCH_NAME, NULL, answer, sizeof answer - 1);
}

TEST(answers_and_scraps_get_no_answer)
{
    assert_false(dns_parse(&question, (const uint8_t *)"\0\1\x80\0\0\1\0\0\0\0\0\0", 12));
    for (size_t size = 0; size < 12; size++)
        assert_false(dns_parse(&question, (const uint8_t *)QUERY, size));
}

TEST(a_query_that_is_cut_short_gets_a_bare_header)
{
    for (size_t size = 12; size < sizeof QUERY - 1; size++) {
        assert_int_equal(code_of(QUERY, size), DNS_MALFORMED);
        assert_answer(question.code, NULL, "\x12\x34\x81\x81\0\0\0\0\0\0\0\0", 12);
    }
}

TEST(what_is_no_question_about_a_host)
{
    assert_int_equal(CODE_OF(HEADER "\0" WANTS_IPV4), DNS_NO_SUCH_NAME);
    assert_int_equal(CODE_OF(HEADER "\3a.b\4test\0" WANTS_IPV4), DNS_NO_SUCH_NAME);
    assert_int_equal(CODE_OF(HEADER "\3a\0b\4test\0" WANTS_IPV4), DNS_NO_SUCH_NAME);
    assert_int_equal(CODE_OF(HEADER "\003127\0010\0010\0011\0" WANTS_IPV4), DNS_NO_SUCH_NAME);
    assert_int_equal(CODE_OF(HEADER "\5[::1]\0" WANTS_IPV4), DNS_NO_SUCH_NAME);
    assert_int_equal(CODE_OF(HEADER "\xc0\x0c" WANTS_IPV4), DNS_MALFORMED);
    assert_int_equal(CODE_OF("\0\1\0\0\0\2\0\0\0\0\0\0\1a\0" WANTS_IPV4), DNS_MALFORMED);
    assert_int_equal(CODE_OF(HEADER "\1a\0\0\1\0\3"), DNS_NOT_IMPLEMENTED);
    assert_int_equal(CODE_OF("\0\1\x28\0\0\1\0\0\0\0\0\0\1a\0" WANTS_IPV4), DNS_NOT_IMPLEMENTED);
}

static enum dns_code code_of_labels(const char *lengths)
{
    auto_buffer struct buffer query = {0};
    buffer_append(&query, HEADER, sizeof HEADER - 1);
    for (; *lengths; lengths++)
        buffer_printf(&query, "%c%0*d%c", *lengths, *lengths - 1, 0, 'a');
    buffer_append(&query, "\0" WANTS_IPV4, 5);
    return code_of(query.data, query.length);
}

TEST(the_longest_name_fits_its_answer)
{
    assert_int_equal(code_of_labels((char[]){64, 0}), DNS_MALFORMED);
    assert_int_equal(code_of_labels((char[]){63, 63, 63, 62, 0}), DNS_MALFORMED);
    assert_int_equal(code_of_labels((char[]){63, 63, 63, 61, 0}), DNS_OK);
    assert_int_equal(strlen(question.host.text), HOST_NAME_BYTES_MAX);
    assert_int_equal(dns_answer(message, &question, DNS_OK, &(struct address){0}), 287);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_repeats_the_id_and_the_question_in_its_own_case),
        cmocka_unit_test(records_in_a_query_are_left_out_of_its_answer),
        cmocka_unit_test(answers_and_scraps_get_no_answer),
        cmocka_unit_test(a_query_that_is_cut_short_gets_a_bare_header),
        cmocka_unit_test(what_is_no_question_about_a_host),
        cmocka_unit_test(the_longest_name_fits_its_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
