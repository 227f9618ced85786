#include "unit.h"

#include <stdio.h>

#include "policy/policy.h"
#include "policy/rule.h"

#define auto_network __attribute__((cleanup(network_policy_free)))

static struct error error;

static void assert_spelt(const char *text, const char *expected)
{
    auto_rule struct rule rule = {0};
    if (rule_parse(&rule, text, &error) < 0)
        fail_msg("%s: %s", text, error.message);
    assert_string_equal(rule.text, expected);
}

TEST(a_rule_has_one_spelling)
{
    static const char *const cases[][2] = {
        {"Example.com.", "example.com"},
        {"*.example.com:8443", "*.example.com:8443"},
        {"head,Get, GET a.test/docs/**", "GET,HEAD a.test/docs/**"},
        {"propfind [2001:DB8::1]:81", "PROPFIND [2001:db8::1]:81"},
        {"a.test/", "a.test/"},
        {"a.test/x/../%62/caf\xc3\xa9", "a.test/b/caf%C3%A9"},
        {"a.test/@scope/x", "a.test/@scope/x"},
        {"a.test/go/http://b", "a.test/go/http://b"},
        {"10.0.0.1:80/8", "10.0.0.1:80/8"},
        {"HTTPS://a.test", "a.test:443"},
        {"http://a.test/", "a.test:80"},
        {"https://a.test?q=/x", "a.test:443"},
        {"GET https://a.test:8443/x?q=1#top", "GET a.test:8443/x"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_spelt(cases[i][0], cases[i][1]);
        assert_spelt(cases[i][1], cases[i][1]);
    }
}

TEST(bad_rules_are_refused)
{
    static const char *const cases[][2] = {
        {"", "missing"},
        {"GET ", "missing"},
        {"*.", "missing"},
        {"https://", "missing"},
        {" a.test", "only methods"},
        {"a.test b.test", "'a.test' is no HTTP method"},
        {"GTE a.test", "'GTE' is no HTTP method"},
        {"a.test,b.test", "no host name"},
        {"*", "--network public"},
        {"*:443", "--network public"},
        {"*a.test", "*.example.com"},
        {"a.*.test", "*.example.com"},
        {"*.*.test", "*.example.com"},
        {"*.192.0.2.1", "not an address"},
        {"2001:db8::1", "brackets"},
        {"a.test/x?y", "query"},
        {"a.test/x#y", "%23"},
        {"a.test/..%2f", "hides"},
        {"ssh://a.test", "HOST:PORT"},
        {"10.0.0.0/8", "--allow-private"},
        {"0.0.0.0/0", "--allow-private"},
        {"fd00::/8", "--allow-private"},
        {"[fd00::]/8", "--allow-private"},
        {"10.0.0.0/./8", "--allow-private"},
        {"198.19.0.1", "stands for names"},
        {"127.0.0.53:53", "resolver"},
        {"0.0.0.0", "one host"},
        {"[ff02::1]", "one host"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_rule struct rule rule = {0};
        assert_int_equal(rule_parse(&rule, cases[i][0], &error), -EINVAL);
        assert_contains(error.message, cases[i][1]);
    }
}

TEST(credentials_are_refused_and_not_repeated)
{
    static const char *const rules[] = {
        "https://ada:hunter2@a.test/",
        "hunter2@a.test",
        "GET ftp://ada:hunter2 x@a.test",
        "https://ada:hunter2/x@a.test",
    };
    static const char *const secrets[] = {
        "A=hunter2", "A=hunter2@a.test",  "A@a.test=hunter2",
        "hunter2",   "sk-hunter2@a.test", "A@https://ada:hunter2@a.test",
    };
    auto_network struct network_policy network = {0};
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        assert_int_equal(rules_add(&network.allow, rules[i], &error), -EINVAL);
        assert_null(strstr(error.message, "hunter2"));
    }
    for (size_t i = 0; i < COUNT_OF(secrets); i++) {
        assert_int_equal(secrets_add(&network.secrets, secrets[i], &error), -EINVAL);
        assert_null(strstr(error.message, "hunter2"));
    }
    assert_int_equal(network.secrets.count, 0);
}

TEST(a_secret_gathers_its_hosts)
{
    auto_network struct network_policy network = {0};
    assert_int_equal(secrets_add(&network.secrets, "A@a.test", &error), 0);
    assert_int_equal(secrets_add(&network.secrets, "A@*.b.test:8443", &error), 0);
    assert_int_equal(secrets_add(&network.secrets, "A@A.test.", &error), 0);
    assert_int_equal(secrets_add(&network.secrets, "A@a.test/x", &error), -EINVAL);
    assert_int_equal(secrets_add(&network.secrets, "A@GET a.test", &error), -EINVAL);
    assert_int_equal(network.secrets.count, 1);
    assert_int_equal(network.secrets.items[0].hosts.count, 2);
    assert_string_equal(network.secrets.items[0].variable, "A");
}

TEST(publications)
{
    static const char *const good[] = {"8080:80", "127.0.0.1:8080:80", "0.0.0.0:1:2", "[::]:3:4"};
    static const char *const bad[] = {"",      "80",      "0:80",       "80:",     ":1:2",
                                      "1:2:3", "1:65536", "a.test:1:2", "::1:1:2", "224.0.0.1:1:2"};
    auto_network struct network_policy network = {0};
    auto_buffer struct buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_int_equal(publications_add(&network.publish, good[i], &error), 0);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(publications_add(&network.publish, bad[i], &error), -EINVAL);
    for (size_t i = 0; i < network.publish.count; i++) {
        publication_spell(&text, &network.publish.items[i]);
        buffer_append_text(&text, " ");
    }
    assert_string_equal(text.data, "127.0.0.1:8080:80 0.0.0.0:1:2 [::]:3:4 ");
}

TEST(every_list_has_a_bound)
{
    auto_network struct network_policy network = {0};
    char text[2 * RULE_BYTES_MAX];
    for (int i = 1; i <= POLICY_MAX_ENTRIES + 1; i++) {
        int status = i <= POLICY_MAX_ENTRIES ? 0 : -EINVAL;
        snprintf(text, sizeof text, "a.test:%d", i);
        assert_int_equal(rules_add(&network.allow, text, &error), status);
        snprintf(text, sizeof text, "fd00::%d", i);
        assert_int_equal(ranges_add(&network.private_ranges, text, &error), status);
        snprintf(text, sizeof text, "%d:1", i);
        assert_int_equal(publications_add(&network.publish, text, &error), status);
        snprintf(text, sizeof text, "S%d@a.test", i);
        assert_int_equal(secrets_add(&network.secrets, text, &error),
                         i <= SECRETS_MAX ? 0 : -EINVAL);
    }
    snprintf(text, sizeof text, "a/%0*d", RULE_BYTES_MAX - 2, 0);
    assert_int_equal(rules_add(&network.deny, text, &error), 0);
    snprintf(text, sizeof text, "a/%0*d", RULE_BYTES_MAX - 1, 0);
    assert_int_equal(rules_add(&network.deny, text, &error), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_has_one_spelling),
        cmocka_unit_test(bad_rules_are_refused),
        cmocka_unit_test(credentials_are_refused_and_not_repeated),
        cmocka_unit_test(a_secret_gathers_its_hosts),
        cmocka_unit_test(publications),
        cmocka_unit_test(every_list_has_a_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
