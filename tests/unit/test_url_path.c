#include "unit.h"

#include "policy/url_path.h"

static struct error error;

static struct url_path path_of(const char *text, bool is_pattern)
{
    struct url_path path;
    if (url_path_parse(&path, text, strlen(text), is_pattern, &error) < 0)
        fail_msg("%s: %s", text, error.message);
    return path;
}

TEST(a_path_has_three_forms)
{
    static const char *const cases[][4] = {
        {"/", "/", "/", "/"},
        {"/a/./b/../c", "/a/c", "/a/c", "/a/c"},
        {"/../../a", "/a", "/a", "/a"},
        {"/a/b/..", "/a/", "/a/", "/a/"},
        {"/a/%2e%2E/b/.%2e/c/%2e", "/c/", "/c/", "/c/"},
        {"/a//../b", "/a/b", "/a/b", "/a/b"},
        {"/.../..a", "/.../..a", "/.../..a", "/.../..a"},
        {"//a///b//", "//a///b//", "//a///b//", "/a/b/"},
        {"/%61%2fb", "/%61%2fb", "/a%2Fb", "/a/b"},
        {"/a\\b", "/a\\b", "/a%5Cb", "/a/b"},
        {"/a%252Fb", "/a%252Fb", "/a%252Fb", "/a/b"},
        {"/100%25", "/100%25", "/100%25", "/100%25"},
        {"/a;v=1/;x/b%3By", "/a;v=1/;x/b%3By", "/a;v=1/;x/b;y", "/a/b"},
        {"/*'\xff%0a", "/*'\xff%0a", "/%2A%27%FF%0A", "/%2A%27%FF%0A"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_url_path struct url_path path = path_of(cases[i][0], false);
        assert_string_equal(path.sent.data, cases[i][1]);
        assert_string_equal(path.strict.data, cases[i][2]);
        assert_string_equal(path.loose.data, cases[i][3]);
    }
}

TEST(only_a_patterns_own_stars_are_wildcards)
{
    auto_url_path struct url_path path = path_of("/*/%2a/%252A/**", true);
    assert_string_equal(path.strict.data, "/*/%2A/%252A/**");
    assert_string_equal(path.loose.data, "/*/%2A/%2A/**");
}

TEST(paths_with_no_safe_meaning_are_refused)
{
    static const char *const texts[] = {
        "",
        "a",
        "*",
        "/a b",
        "/a\r\n",
        "/a\x7f",
        "/a?b",
        "/a#b",
        "/%",
        "/%4",
        "/%zz/..",
        "/%u002e",
        "/%00",
        "/%00/..",
        "/%2500",
        "/a/..%2fb",
        "/a%2f../b",
        "/a/..\\b",
        "/a/..;x/b",
        "/a/.;/b",
        "/a/%252e%252e/b",
        "/a/..%20/b",
        "/a;%2Fx/b",
        "/a;\\x/b",
        "/%2525252541",
    };
    struct url_path path;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (url_path_parse(&path, texts[i], strlen(texts[i]), false, &error) != -EINVAL)
            fail_msg("'%s' passed", texts[i]);
    assert_int_equal(url_path_parse(&path, "/a\0b", 4, false, &error), -EINVAL);
}

TEST(wildcards)
{
    static const struct {
        const char *pattern, *path;
        bool matches;
    } cases[] = {
        {"/", "/", true},
        {"/", "/a", false},
        {"/a", "/a/", false},
        {"/a", "/A", false},
        {"/a/*", "/a/b", true},
        {"/a/*", "/a/", true},
        {"/a/*", "/a", false},
        {"/a/*", "/a/b/c", false},
        {"/*.js", "/a.b.js", true},
        {"/*", "/a%2Fb", true},
        {"/*F", "/%2F", false},
        {"/%2A", "/a", false},
        {"/a/**", "/a", true},
        {"/a/**", "/a/", true},
        {"/a/**", "/a/b/c", true},
        {"/a/**", "/ab", false},
        {"/a/**/z", "/a/z", true},
        {"/a/**/z", "/a/b/c/z", true},
        {"/a/**/z", "/a/bz", false},
        {"/a/**z", "/az", false},
        {"/**.js", "/a/b.js", true},
        {"/**", "/", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (url_path_matches(cases[i].pattern, cases[i].path, false) != cases[i].matches)
            fail_msg("%s against %s", cases[i].pattern, cases[i].path);
    assert_true(url_path_matches("/a*", "/Ab", true));
}

TEST(resemblance_ignores_case_and_a_final_slash)
{
    assert_true(url_path_resembles("/admin", "/ADMIN/"));
    assert_true(url_path_resembles("/admin/", "/admin"));
    assert_true(url_path_resembles("/admin/*", "/admin"));
    assert_true(url_path_resembles("/", "/"));
    assert_false(url_path_resembles("/admin", "/admin/a"));
    assert_false(url_path_resembles("/admin", "/"));
}

/* The same rules by backtracking: plain, and exponential. */
static bool model_matches(const char *pattern, const char *path)
{
    size_t stars = strspn(pattern, "*");
    if (stars > 0)
        return model_matches(pattern + stars, path) ||
               (*path && (stars > 1 || *path != '/') && model_matches(pattern, path + 1));
    const char *after = *pattern == '/' ? pattern + 1 + strspn(pattern + 1, "*") : pattern;
    if (after - pattern > 2 && (*after == '/' || !*after) && model_matches(after, path))
        return true;
    return *pattern == *path && (!*path || model_matches(pattern + 1, path + 1));
}

static void fill_at_random(char *text, size_t size, const char *alphabet, uint64_t *seed)
{
    size_t length = random_below(seed, size);
    for (size_t i = 0; i < length; i++)
        text[i] = alphabet[random_below(seed, strlen(alphabet))];
    text[length] = '\0';
}

TEST(matching_agrees_with_a_model)
{
    for (uint64_t seed = 0, i = 0; i < 50000; i++) {
        char pattern[9], path[8];
        fill_at_random(pattern, sizeof pattern, "ab//***", &seed);
        fill_at_random(path, sizeof path, "ab/", &seed);
        if (url_path_matches(pattern, path, false) != model_matches(pattern, path))
            fail_msg("%s against %s", pattern, path);
    }
}

/* With backtracking, this would never end. */
TEST(a_long_path_against_many_wildcards)
{
    auto_buffer struct buffer pattern = {0};
    auto_buffer struct buffer text = {0};
    for (int i = 0; i < 30; i++)
        buffer_append_text(&pattern, i % 2 ? "*a" : "**a");
    buffer_append_text(&text, "/");
    while (text.length < 65536)
        buffer_append_text(&text, "a");
    buffer_append_text(&text, "b");
    auto_url_path struct url_path path = path_of(text.data, false);
    assert_false(url_path_matches(pattern.data, path.loose.data, false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_has_three_forms),
        cmocka_unit_test(only_a_patterns_own_stars_are_wildcards),
        cmocka_unit_test(paths_with_no_safe_meaning_are_refused),
        cmocka_unit_test(wildcards),
        cmocka_unit_test(resemblance_ignores_case_and_a_final_slash),
        cmocka_unit_test(matching_agrees_with_a_model),
        cmocka_unit_test(a_long_path_against_many_wildcards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
