/* Nothing here opens a socket: these hosts and addresses are only ever text. */
#include "unit.h"

#include "host/proxy.h"

static struct error error;

TEST(spellings_of_a_proxy)
{
    static const char *const cases[][3] = {
        {"http://proxy.test:3128", "proxy.test:3128", ""},
        {"HTTP://Proxy.test/", "proxy.test:80", ""},
        {"[::1]:8080", "[::1]:8080", ""},
        {"me@proxy.test:1", "proxy.test:1", "me:"},
        {"http://corp%5Cme:p%40ss%3a@proxy.test:1/", "proxy.test:1", "corp\\me:p@ss:"},
        {"http://me:a@b/%zz%4@proxy.test:1", "proxy.test:1", "me:a@b/%zz%4"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct proxy proxy;
        assert_int_equal(proxy_parse(&proxy, cases[i][0], &error), 0);
        assert_string_equal(endpoint_spell(&proxy.endpoint).text, cases[i][1]);
        assert_string_equal(buffer_text(&proxy.login), cases[i][2]);
        proxy_free(&proxy);
    }
}

TEST(a_refusal_does_not_repeat_the_password)
{
    static const char *const urls[] = {
        "",
        "http://",
        "https://me:hunter2@proxy.test",
        "socks5://proxy.test:1080",
        "http://me:hunter2",
        "http://me:hunter2@",
        "http://me:hunter2@proxy.test:65536",
    };
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        struct proxy proxy;
        assert_int_equal(proxy_parse(&proxy, urls[i], &error), -EINVAL);
        assert_null(strstr(error.message, "hunter2"));
        proxy_free(&proxy);
    }
}

static bool bypasses(const char *list, const char *text)
{
    struct endpoint to;
    assert_int_equal(endpoint_parse(&to, text, strlen(text), &error), 0);
    return proxy_is_bypassed(list, &to);
}

TEST(no_proxy_matches_by_whole_labels_ports_and_ranges)
{
    static const struct {
        const char *list, *to;
        bool bypasses;
    } cases[] = {
        {"", "a.test:443", false},
        {", ,.,*.", "a.test:443", false},
        {"b.test,*", "a.test:443", true},
        {"A.test", "a.test:443", true},
        {"a.test", "x.a.test:443", true},
        {"a.test", "xa.test:443", false},
        {"x.a.test", "a.test:443", false},
        {"!, b.test\t.a.test", "a.test:443", true},
        {"*.a.test", "x.a.test:443", true},
        {"a.test:443", "a.test:443", true},
        {"a.test:80", "a.test:443", false},
        {"192.0.2.0/24", "192.0.2.7:443", true},
        {"192.0.2.0/30", "192.0.2.7:443", false},
        {"192.0.2.7:443", "192.0.2.7:443", true},
        {"2.7", "192.0.2.7:443", false},
        {"0.0.0.0/0", "a.test:443", false},
        {"2001:db8::1", "[2001:db8::1]:443", true},
        {"[2001:db8::1]:443", "[2001:db8::1]:443", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (bypasses(cases[i].list, cases[i].to) != cases[i].bypasses)
            fail_msg("'%s' for %s", cases[i].list, cases[i].to);
}

TEST(an_overlong_entry_is_passed_over)
{
    auto_buffer struct buffer list = {0};
    buffer_printf(&list, "a.test%01000d,b.test", 0);
    assert_false(bypasses(list.data, "a.test:443"));
    assert_true(bypasses(list.data, "b.test:443"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_of_a_proxy),
        cmocka_unit_test(a_refusal_does_not_repeat_the_password),
        cmocka_unit_test(no_proxy_matches_by_whole_labels_ports_and_ranges),
        cmocka_unit_test(an_overlong_entry_is_passed_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
