#include "briefing.h"

TEST(every_kind_of_entry)
{
    assert_int_equal(
        brief("v" HOLDFAST_VERSION "\ni7 8\nm1\naGET a.test/**\nab.test:22\ndc.test\n"
              "r10.0.0.0/8\nhKEY@a.test\nhKEY@d.test:8443\nsreal\ntfake\ncone\nctwo\n"),
        0);
    assert_true(settings.has_identity && settings.identity.uid == 7 && settings.identity.gid == 8);
    assert_int_equal(settings.network.mode, NETWORK_ALLOWLIST);
    assert_int_equal(settings.network.allow.count, 2);
    assert_string_equal(settings.network.deny.items[0].text, "c.test");
    assert_int_equal(settings.network.private_ranges.count, 1);
    assert_string_equal(settings.values.items[0], "real");
    assert_string_equal(settings.stand_ins.items[0], "fake");
    assert_string_equal(settings.certificates.data, "onetwo");
    struct endpoint own = endpoint_of("d.test:8443"), other = endpoint_of("d.test:443");
    assert_true(settings_has_secret_for(&settings, &own));
    assert_false(settings_has_secret_for(&settings, &other));
}

TEST(an_empty_briefing_allows_nothing)
{
    assert_int_equal(brief(""), 0);
    assert_int_equal(settings.network.mode, NETWORK_NONE);
}

TEST(bad_briefings)
{
    static const char *const cases[] = {
        "v0\n",
        "i0 1\n",
        "i1\n",
        "?\n",
        "\n",
        "a..\n",
        "Psocks5://a.test\n",
        "hKEY@a.test\nsreal\n",
        "sreal\ntfake\n",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (brief(cases[i]) != -EINVAL)
            fail_msg("case %zu passed", i);
}

static const struct proxy *proxy_for(const char *text)
{
    struct endpoint to = endpoint_of(text);
    return settings_proxy_for(&settings, &to);
}

TEST(which_proxy_a_connection_takes)
{
    assert_int_equal(brief("Pone.test:1\nptwo.test:2\nnnear.test\n"), 0);
    assert_ptr_equal(proxy_for("a.test:22"), &settings.https_proxy);
    assert_ptr_equal(proxy_for("a.test:80"), &settings.http_proxy);
    assert_null(proxy_for("a.near.test:80"));
    assert_null(proxy_for("localhost:443"));
    assert_null(proxy_for("127.0.0.2:443"));
    assert_null(proxy_for("[::1]:80"));
    assert_int_equal(brief("Pone.test:1\n"), 0);
    assert_ptr_equal(proxy_for("a.test:80"), &settings.https_proxy);
    assert_int_equal(brief("ptwo.test:2\n"), 0);
    assert_null(proxy_for("a.test:443"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_entry),
        cmocka_unit_test(an_empty_briefing_allows_nothing),
        cmocka_unit_test(bad_briefings),
        cmocka_unit_test(which_proxy_a_connection_takes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
