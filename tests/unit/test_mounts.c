#include "unit.h"

#include "host/mounts.h"

#define auto_mounts __attribute__((cleanup(host_mounts_free)))

static int parse(struct host_mounts *mounts, const char *text)
{
    buffer_append_text(&mounts->text, text);
    return host_mounts_parse(mounts);
}

TEST(fields_are_found_whatever_the_tags)
{
    auto_mounts struct host_mounts mounts = {0};
    assert_int_equal(parse(&mounts, "21 1 8:1 / / rw - ext4 /dev/sda1 rw,discard\n"
                                    "22 21 0:5 /a /b ro shared:1 master:2 - cgroup none rw,cpu\n"
                                    "23 21 0:6 / /no-source rw - tmpfs  size=4k"),
                     0);
    assert_int_equal(mounts.count, 3);
    assert_string_equal(mounts.items[0].options, "rw,discard");
    assert_string_equal(mounts.items[1].root, "/a");
    assert_string_equal(mounts.items[1].point, "/b");
    assert_string_equal(mounts.items[1].type, "cgroup");
    assert_string_equal(mounts.items[1].options, "rw,cpu");
    assert_string_equal(mounts.items[2].options, "size=4k");
}

TEST(broken_lines_are_refused)
{
    static const char *const lines[] = {
        "\n",
        "21 1 8:1 / / rw ext4 /dev/sda1 rw",
        "21 1 8:1 / - ext4 /dev/sda1 rw",
        "21 1 8:1 / / rw - ext4 /dev/sda1",
        "21 1 8:1 / / rw - ",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        auto_mounts struct host_mounts mounts = {0};
        assert_int_equal(parse(&mounts, lines[i]), -EINVAL);
    }
}

TEST(any_name_reads_back_as_the_kernel_escapes_it)
{
    static const char alphabet[] = " \t\n\\-/04a\xff";
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        char name[10] = "/";
        auto_buffer struct buffer escaped = {0};
        for (size_t i = 1; i + 1 < sizeof name; i++) {
            name[i] = alphabet[random_below(&seed, sizeof alphabet - 1)];
            buffer_printf(&escaped, strchr(" \t\n\\", name[i]) ? "\\%03o" : "%c", name[i]);
        }
        auto_mounts struct host_mounts mounts = {0};
        buffer_printf(&mounts.text, "2 1 0:1 /%s /%s rw - tmpfs x rw\n", escaped.data,
                      escaped.data);
        assert_int_equal(host_mounts_parse(&mounts), 0);
        assert_int_equal(mounts.count, 1);
        assert_string_equal(mounts.items[0].root, name);
        assert_string_equal(mounts.items[0].point, name);
    }
}

TEST(below_means_strictly_below)
{
    auto_mounts struct host_mounts mounts = {0};
    assert_int_equal(parse(&mounts, "2 1 0:1 / /srv/data rw - tmpfs x rw\n"), 0);
    assert_true(host_mounts_below(&mounts, "/"));
    assert_true(host_mounts_below(&mounts, "/srv"));
    assert_false(host_mounts_below(&mounts, "/srv/data"));
    assert_false(host_mounts_below(&mounts, "/srv/da"));
}

TEST(this_machines_table_has_proc)
{
    auto_mounts struct host_mounts mounts = {0};
    struct error error;
    assert_int_equal(host_mounts_read(&mounts, &error), 0);
    bool found = false;
    for (size_t i = 0; i < mounts.count; i++)
        found |= strcmp(mounts.items[i].point, "/proc") == 0 &&
                 strcmp(mounts.items[i].type, "proc") == 0;
    assert_true(found);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_are_found_whatever_the_tags),
        cmocka_unit_test(broken_lines_are_refused),
        cmocka_unit_test(any_name_reads_back_as_the_kernel_escapes_it),
        cmocka_unit_test(below_means_strictly_below),
        cmocka_unit_test(this_machines_table_has_proc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
