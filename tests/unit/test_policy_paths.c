#include "unit.h"

#include <stdio.h>

#include "policy/paths.h"

#define auto_grants __attribute__((cleanup(grants_free)))

static const struct origin origin = {"/workspace/app", "/home/ada"};

static void assert_grant_refused(const char *text, const struct origin *from, const char *cause)
{
    auto_grants struct grants grants = {0};
    struct error error;
    assert_int_equal(grants_add(&grants, text, true, from, &error), -EINVAL);
    assert_contains(error.message, cause);
}

static void assert_pattern(const struct origin *from, const char *text, const char *stored)
{
    auto_strings struct strings patterns = {0};
    struct error error;
    assert_int_equal(patterns_add(&patterns, text, from, &error), 0);
    assert_string_equal(patterns.items[0], stored);
}

TEST(grants_are_made_clean)
{
    static const struct {
        const char *text, *host, *inside;
        bool own_folder;
    } cases[] = {
        {"/srv//data/./x/../", "/srv/data", "", false},
        {"../../etc", "/etc", "", false},
        {"~", "/home/ada", "", false},
        {"~//data", "/home/ada/data", "", false},
        {"~:/mnt/", "/home/ada", "/mnt", false},
        {"/logs/12:30", "/logs/12:30", "", false},
        {"/a:/b:/c", "/a:/b", "/c", false},
        {"/input", "/input", "", true},
        {"/output/charts", "/output/charts", "", true},
        {"/inputs", "/inputs", "", false},
        {"/input/../etc", "/etc", "", false},
        {"data", "/workspace/app/data", "", false},
        {"/input:/input", "/input", "", false},
        {"/input:/data", "/input", "/data", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_grants struct grants grants = {0};
        struct error error;
        assert_int_equal(grants_add(&grants, cases[i].text, false, &origin, &error), 0);
        assert_string_equal(grants.items->host, cases[i].host);
        assert_string_equal(grants.items->inside ? grants.items->inside : "", cases[i].inside);
        assert_int_equal(grants.items->own_folder, cases[i].own_folder);
    }
}

TEST(doubtful_grants_are_refused)
{
    static const struct origin unknown = {"", ""};
    assert_grant_refused("", &origin, "empty");
    assert_grant_refused(":/data", &origin, "empty");
    assert_grant_refused("/input/x", &origin, "read-only");
    assert_grant_refused("data:/data:ro", &origin, "no :ro");
    assert_grant_refused("~bob/data", &origin, "your own home");
    assert_grant_refused("~/data", &unknown, "set HOME");
    assert_grant_refused("data", &unknown, "current folder");

    char long_name[PATH_MAX] = {0};
    memset(long_name, 'x', sizeof long_name - 1);
    assert_grant_refused(long_name, &origin, "longer than");
}

TEST(a_list_holds_so_many_different_grants)
{
    auto_grants struct grants grants = {0};
    struct error error;
    for (int i = 0; i < 2 * POLICY_MAX_ENTRIES; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i % POLICY_MAX_ENTRIES);
        assert_int_equal(grants_add(&grants, name, false, &origin, &error), 0);
    }
    assert_int_equal(grants_add(&grants, "more", false, &origin, &error), -EINVAL);
}

TEST(only_a_glob_without_a_slash_matches_at_any_depth)
{
    assert_pattern(&origin, "*.pem", "/workspace/app/**/*.pem");
    assert_pattern(&origin, "./*.pem", "/workspace/app/*.pem");
    assert_pattern(&origin, "secrets", "/workspace/app/secrets");
    assert_pattern(&origin, "a\\*", "/workspace/app/a\\*");
    assert_pattern(&origin, "/srv/**/key?/", "/srv/**/key?");
}

TEST(the_starting_folder_is_no_glob)
{
    static const struct origin odd = {"/p/[old]*", "/h/a\\b?"};
    assert_pattern(&odd, "key", "/p/\\[old\\]\\*/key");
    assert_pattern(&odd, "~/.ssh", "/h/a\\\\b\\?/.ssh");
    assert_pattern(&odd, "../key", "/p/key");
}

TEST(a_backslash_must_escape_something)
{
    auto_strings struct strings patterns = {0};
    struct error error;
    assert_int_equal(patterns_add(&patterns, "a\\", &origin, &error), -EINVAL);
    assert_int_equal(patterns_add(&patterns, "a\\/b", &origin, &error), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(grants_are_made_clean),
        cmocka_unit_test(doubtful_grants_are_refused),
        cmocka_unit_test(a_list_holds_so_many_different_grants),
        cmocka_unit_test(only_a_glob_without_a_slash_matches_at_any_depth),
        cmocka_unit_test(the_starting_folder_is_no_glob),
        cmocka_unit_test(a_backslash_must_escape_something),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
