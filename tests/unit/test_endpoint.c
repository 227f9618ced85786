#include "unit.h"

#include "policy/endpoint.h"

static struct error error;

static struct host host_of(const char *text)
{
    struct host host;
    if (host_parse(&host, text, strlen(text), &error) < 0)
        fail_msg("%s", error.message);
    return host;
}

TEST(an_endpoint_has_one_spelling)
{
    static const char *const cases[][2] = {
        {"Example.COM.", "example.com"},
        {"example.com.:65535", "example.com:65535"},
        {"_srv.x-1.xn--p1ai:1", "_srv.x-1.xn--p1ai:1"},
        {"1.2.3.4a", "1.2.3.4a"},
        {"0xide", "0xide"},
        {"192.0.2.1:80", "192.0.2.1:80"},
        {"[2001:DB8:0::1]", "[2001:db8::1]"},
        {"[::ffff:192.0.2.1]:80", "192.0.2.1:80"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct endpoint endpoint;
        assert_int_equal(endpoint_parse(&endpoint, cases[i][0], strlen(cases[i][0]), &error), 0);
        assert_string_equal(endpoint_spell(&endpoint).text, cases[i][1]);
    }
}

TEST(bad_endpoints_are_refused)
{
    static const char *const cases[][2] = {
        {"", "missing"},
        {".", "missing"},
        {":80", "missing"},
        {"a..b", "1 to 63"},
        {".a", "1 to 63"},
        {"a..", "1 to 63"},
        {"a b", "no host name"},
        {"a\r\n", "no host name"},
        {"a%2eb", "no host name"},
        {"a:1:2", "no host name"},
        {"b\xc3\xbc"
         "cher.test",
         "xn--"},
        {"127.1", "A.B.C.D"},
        {"2130706433", "A.B.C.D"},
        {"0X7F000001", "A.B.C.D"},
        {"a.0x", "A.B.C.D"},
        {"010.0.0.1", "A.B.C.D"},
        {"1.2.3.4.", "A.B.C.D"},
        {"::1", "as in [::1]"},
        {"::1:65535", "as in [::1]"},
        {"[", "in brackets"},
        {"[]", "in brackets"},
        {"[::1", "in brackets"},
        {"[::1]80", "in brackets"},
        {"[1.2.3.4]", "in brackets"},
        {"[fe80::1%lo]", "in brackets"},
        {"a:", "1 to 65535"},
        {"a:0", "1 to 65535"},
        {"a:65536", "1 to 65535"},
        {"a:+80", "1 to 65535"},
        {"a:080", "1 to 65535"},
    };
    struct endpoint endpoint;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(endpoint_parse(&endpoint, cases[i][0], strlen(cases[i][0]), &error),
                         -EINVAL);
        assert_contains(error.message, cases[i][1]);
    }
    assert_int_equal(endpoint_parse(&endpoint, "a.test\0.b", 9, &error), -EINVAL);
}

TEST(the_limits_of_a_name_are_exact)
{
    char name[256];
    struct host host;
    memset(name, 'a', sizeof name);
    assert_int_equal(host_parse(&host, name, 63, &error), 0);
    assert_int_equal(host_parse(&host, name, 64, &error), -EINVAL);
    name[63] = name[127] = name[191] = '.';
    assert_int_equal(host_parse(&host, name, 253, &error), 0);
    assert_int_equal(host_parse(&host, name, 254, &error), -EINVAL);
    name[253] = '.';
    assert_int_equal(host_parse(&host, name, 254, &error), 0);
}

static bool compare(bool relation(const struct host *, const struct host *), const char *left,
                    const char *right)
{
    struct host hosts[] = {host_of(left), host_of(right)};
    return relation(&hosts[0], &hosts[1]);
}

TEST(below_goes_by_whole_labels)
{
    assert_true(compare(host_is_below, "a.b.Example.com.", "example.com"));
    assert_false(compare(host_is_below, "example.com", "example.com"));
    assert_false(compare(host_is_below, "badexample.com", "example.com"));
    assert_false(compare(host_is_below, "example.com.a.test", "example.com"));
    assert_false(compare(host_is_below, "com", "example.com"));
}

TEST(localhost_has_three_spellings)
{
    assert_true(compare(host_agrees, "LOCALHOST.", "[::1]"));
    assert_true(compare(host_agrees, "[::ffff:127.0.0.1]", "localhost"));
    assert_false(compare(host_agrees, "127.0.0.2", "localhost"));
    assert_false(compare(host_agrees, "a.localhost", "localhost"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_endpoint_has_one_spelling),
        cmocka_unit_test(bad_endpoints_are_refused),
        cmocka_unit_test(the_limits_of_a_name_are_exact),
        cmocka_unit_test(below_goes_by_whole_labels),
        cmocka_unit_test(localhost_has_three_spellings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
