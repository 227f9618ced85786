#include "unit.h"

#include "gateway/sniff.h"

static struct sniffer sniffed(const char *text, size_t split)
{
    struct sniffer sniffer = {0};
    sniff(&sniffer, text, split);
    sniff(&sniffer, text + split, strlen(text) - split);
    return sniffer;
}

TEST(the_verdict_is_the_same_however_it_is_split)
{
    static const struct {
        const char *text;
        enum protocol protocol;
    } cases[] = {
        {"", PROTOCOL_UNKNOWN},
        {"\x16", PROTOCOL_UNKNOWN},
        {"\x16\3", PROTOCOL_TLS},
        {"\x16\x10", PROTOCOL_OTHER},
        {"GET / HTTP/", PROTOCOL_UNKNOWN},
        {"GET / HTTP/1", PROTOCOL_HTTP},
        {"\r\n\r\n get\t/\thttp/1.1\n", PROTOCOL_HTTP},
        {"M-SEARCH * HTHTTP/1.1", PROTOCOL_HTTP},
        {"GET /\xff\r HTTP/HTTP/1.1", PROTOCOL_HTTP},
        {"GET / HTTP/2.0", PROTOCOL_HTTP},
        {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", PROTOCOL_HTTP2},
        {"GET key\r\nGET / HTTP/1.1\r\n", PROTOCOL_OTHER},
        {"PING\n", PROTOCOL_OTHER},
        {"*1\r\n$4\r\nPING\r\n", PROTOCOL_OTHER},
        {"SSH-2.0-client\r\n", PROTOCOL_OTHER},
        {"{\"a\": \"HTTP/1.1\"}", PROTOCOL_OTHER},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        for (size_t split = 0; split <= strlen(cases[i].text); split++)
            if (sniffed(cases[i].text, split).protocol != cases[i].protocol)
                fail_msg("case %zu, split at %zu", i, split);
}

TEST(a_first_line_may_be_of_any_length)
{
    struct sniffer sniffer = sniffed("GET /", 0);
    for (int i = 0; i < 100000; i++)
        sniff(&sniffer, "a", 1);
    assert_int_equal(sniffer.protocol, PROTOCOL_UNKNOWN);
    sniff(&sniffer, " HTTP/1", 7);
    assert_int_equal(sniffer.protocol, PROTOCOL_HTTP);
}

static enum resemblance resemblance_of(const char *text)
{
    struct sniffer sniffer = sniffed(text, 0);
    return sniff_resemblance(&sniffer);
}

TEST(resemblance_to_a_request)
{
    assert_int_equal(resemblance_of("PO"), MAY_START_HTTP);
    assert_int_equal(resemblance_of("POST "), MAY_START_HTTP);
    assert_int_equal(resemblance_of("GET key"), MAY_START_HTTP);
    assert_int_equal(resemblance_of("\r\nPOST /"), STARTS_LIKE_HTTP);
    assert_int_equal(resemblance_of("OPTIONS *"), STARTS_LIKE_HTTP);
    assert_int_equal(resemblance_of("GET http://a.test/a/long/path"), STARTS_LIKE_HTTP);
    assert_int_equal(resemblance_of("PING"), UNLIKE_HTTP);
}

TEST(where_tls_is_expected_its_lax_forms_count)
{
    static const char *const starts[] = {"\x16\2", "\x16\x0f", "\x15\3"};
    for (size_t i = 0; i < sizeof starts / sizeof starts[0]; i++) {
        struct sniffer sniffer = {.expects_tls = true};
        sniff(&sniffer, starts[i], 2);
        assert_int_equal(sniffer.protocol, PROTOCOL_TLS);
        assert_int_equal(sniffed(starts[i], 0).protocol, PROTOCOL_OTHER);
    }
}

static bool is_old_request(const char *text, bool expects_http)
{
    struct sniffer sniffer = sniffed(text, 0);
    return sniff_is_old_request(&sniffer, expects_http);
}

TEST(a_request_without_a_version)
{
    assert_true(is_old_request("GET http://a.test/\r\n", false));
    assert_true(is_old_request("GET /\r\n", true));
    assert_false(is_old_request("GET /\r\n", false));
    assert_false(is_old_request("GET http://a.test/", true));
    assert_false(is_old_request("GETSET a http://a.test/\r\n", true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_verdict_is_the_same_however_it_is_split),
        cmocka_unit_test(a_first_line_may_be_of_any_length),
        cmocka_unit_test(resemblance_to_a_request),
        cmocka_unit_test(where_tls_is_expected_its_lax_forms_count),
        cmocka_unit_test(a_request_without_a_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
