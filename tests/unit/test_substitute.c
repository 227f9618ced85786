#include "briefing.h"

#include "base/base64.h"
#include "gateway/substitute.h"

#define SECRETS "hA@a.test\nsreal-a\nt<a>\nhB@a.test\nhB@b.test\nsreal<a>b\nt<b>\n"

static struct needles needles;

/* `last` is the name of the secret that it must report, or "". */
static void assert_becomes(const char *to_text, struct http_field field, const char *expected,
                           const char *last)
{
    struct endpoint to = endpoint_of(to_text);
    auto_buffer struct buffer out = {0};
    assert_int_equal(brief(SECRETS), 0);
    const struct secret *secret = substitute(&out, &field, &settings, &to, &needles);
    assert_string_equal(buffer_text(&out), expected);
    assert_string_equal(secret ? secret->name : "", last);
}

static struct buffer basic(const char *login)
{
    struct buffer value = {0};
    buffer_append_text(&value, "Basic ");
    base64_encode(&value, login, strlen(login));
    return value;
}

TEST(a_secret_goes_only_to_its_own_hosts)
{
    const struct http_field field = {"Key", "<b>,<a><a> <A> <a"};
    assert_becomes("a.test:443", field, "real<a>b,real-areal-a <A> <a", "A");
    assert_becomes("b.test:443", field, "real<a>b,<a><a> <A> <a", "B");
    assert_becomes("c.test:443", field, field.value, "");
    assert_becomes("a.test:8443", field, field.value, "");
    assert_becomes("x.a.test:443", field, field.value, "");
    assert_becomes("a.test:443", (struct http_field){"Key", ""}, "", "");
}

TEST(basic_authentication_is_spelt_anew_and_an_echo_of_that_is_masked)
{
    auto_buffer struct buffer fake = basic("me:<a>");
    auto_buffer struct buffer real = basic("me:real-a");
    auto_buffer struct buffer echo = {0};
    needles_free(&needles);
    assert_becomes("b.test:443", (struct http_field){"Authorization", fake.data}, fake.data, "");
    assert_becomes("a.test:443", (struct http_field){"Other", fake.data}, fake.data, "");
    assert_int_equal(needles.count, 0);
    fake.data[0] = 'b';
    assert_becomes("a.test:443", (struct http_field){"authorization", fake.data}, real.data, "A");
    scrub_whole(&needles, real.data, real.length, &echo);
    assert_string_equal(echo.data, "Basic ************");
}

TEST(a_stand_in_that_is_not_encoded_is_found_after_basic_too)
{
    assert_becomes("a.test:443", (struct http_field){"Authorization", "Basic <a>"}, "Basic real-a",
                   "A");
}

TEST(the_command_cannot_add_needles_without_end)
{
    needles_free(&needles);
    for (int i = 0; i < 1500; i++) {
        auto_buffer struct buffer login = {0};
        buffer_printf(&login, "%0*d:<a>", i == 0 ? 1000 : 1, i);
        auto_buffer struct buffer fake = basic(login.data);
        buffer_truncate(&login, login.length - strlen("<a>"));
        buffer_append_text(&login, "real-a");
        auto_buffer struct buffer real = basic(login.data);
        assert_becomes("a.test:443", (struct http_field){"Authorization", fake.data}, real.data,
                       "A");
    }
    assert_in_range(needles.count, 1, 1400);
    assert_in_range(needles.longest, 1, 100);
}

static bool is_safe_in(const char *name, int padding)
{
    auto_buffer struct buffer value = {0};
    buffer_printf(&value, "%*s<a>", padding, "");
    return substitute_is_safe_in(&(struct http_field){name, value.data}, &settings);
}

TEST(which_headers_may_carry_a_secret)
{
    assert_int_equal(brief(SECRETS), 0);
    assert_true(is_safe_in("Authorization", 1000));
    assert_true(is_safe_in("X-API-KEY", 1000));
    assert_true(is_safe_in("X-Shop", 40));
    assert_false(is_safe_in("X-Shop", 41));
    assert_false(is_safe_in("User-Agent", 0));
    assert_false(is_safe_in("Idempotency-Key", 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_goes_only_to_its_own_hosts),
        cmocka_unit_test(basic_authentication_is_spelt_anew_and_an_echo_of_that_is_masked),
        cmocka_unit_test(a_stand_in_that_is_not_encoded_is_found_after_basic_too),
        cmocka_unit_test(the_command_cannot_add_needles_without_end),
        cmocka_unit_test(which_headers_may_carry_a_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
