#include "unit.h"

#include "base/buffer.h"
#include "base/path.h"

TEST(paths_are_cleaned)
{
    static const char *const cases[][3] = {
        {"/base", "", "/base"},
        {"/base", ".", "/base"},
        {"/base", "a//b/./c/", "/base/a/b/c"},
        {"/base", "/a", "/a"},
        {"/base", "//", "/"},
        {"/base", "../a", "/a"},
        {"/base", "../../..", "/"},
        {"/base", ".../..a/.b", "/base/.../..a/.b"},
        {"/x/../y/", "a", "/y/a"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char clean[PATH_MAX];
        assert_int_equal(path_clean(clean, cases[i][0], cases[i][1]), 0);
        assert_string_equal(clean, cases[i][2]);
    }
}

TEST(cleaning_agrees_with_a_stack_of_names)
{
    static const char *const parts[] = {"..", ".", "", "a", "bc", "...", "..d"};
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        auto_buffer struct buffer path = {0};
        const char *stack[12];
        size_t depth = 0;
        for (uint64_t left = random_below(&seed, COUNT_OF(stack)); left > 0; left--) {
            uint64_t part = random_below(&seed, COUNT_OF(parts));
            buffer_printf(&path, "/%s", parts[part]);
            if (part == 0 && depth > 0)
                depth--;
            else if (part > 2)
                stack[depth++] = parts[part];
        }
        auto_buffer struct buffer expected = {0};
        for (size_t i = 0; i < depth; i++)
            buffer_printf(&expected, "/%s", stack[i]);
        char clean[PATH_MAX];
        assert_int_equal(path_clean(clean, "/", buffer_text(&path)), 0);
        assert_string_equal(clean, depth ? expected.data : "/");
    }
}

TEST(the_longest_path_fits_and_no_longer)
{
    char name[PATH_MAX] = {0};
    char out[PATH_MAX];
    memset(name, 'a', PATH_MAX - 2);
    assert_int_equal(path_clean(out, "/", name), 0);
    assert_int_equal(strlen(out), PATH_MAX - 1);
    assert_int_equal(path_join(out, "/", name), 0);

    name[PATH_MAX - 2] = 'a';
    assert_int_equal(path_clean(out, "/", name), -ENAMETOOLONG);
    assert_int_equal(path_join(out, "/", name), -ENAMETOOLONG);
}

TEST(joining_puts_one_slash_between)
{
    static const char *const cases[][3] = {
        {"/a", "b", "/a/b"}, {"/", "b", "/b"}, {"", "b", "b"}, {"/a", "", "/a"}, {"", "", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char joined[PATH_MAX];
        assert_int_equal(path_join(joined, cases[i][0], cases[i][1]), 0);
        assert_string_equal(joined, cases[i][2]);
    }
}

TEST(below_goes_by_whole_names)
{
    assert_string_equal(path_below("/home/ada/x/y", "/home/ada"), "x/y");
    assert_string_equal(path_below("/home/ada", "/home/ada"), "");
    assert_string_equal(path_below("/home", "/"), "home");
    assert_string_equal(path_below("/", "/"), "");
    assert_false(path_within("/home/adam", "/home/ada"));
    assert_false(path_within("/home", "/home/ada"));
    assert_false(path_within("/", "/home"));
}

TEST(the_last_part_is_split_off)
{
    static const char *const cases[][3] = {
        {"/a/b", "/a", "b"}, {"/a", "/", "a"}, {"/", "/", ""}, {"a/b", "a", "b"}, {"a", "", "a"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_free char *path = strdup(cases[i][0]);
        assert_string_equal(path_last(path), cases[i][2]);
        path_drop_last(path);
        assert_string_equal(path, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_are_cleaned),
        cmocka_unit_test(cleaning_agrees_with_a_stack_of_names),
        cmocka_unit_test(the_longest_path_fits_and_no_longer),
        cmocka_unit_test(joining_puts_one_slash_between),
        cmocka_unit_test(below_goes_by_whole_names),
        cmocka_unit_test(the_last_part_is_split_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
