#include "unit.h"

#include <limits.h>

#include "jail/cgroup_home.h"

#define V1(root, point, names) "2 1 0:1 " root " " point " rw - cgroup cgroup rw," names "\n"
#define V2(root, point) "2 1 0:1 " root " " point " rw - cgroup2 cgroup2 rw,nsdelegate\n"
#define NONE "(none)"

static const char *home(const char *table, const char *membership, const char *controller)
{
    static char path[PATH_MAX];
    struct host_mounts mounts = {0};
    buffer_append_text(&mounts.text, table);
    assert_int_equal(host_mounts_parse(&mounts), 0);
    int status = cgroup_home_find(membership, &mounts, controller, path);
    host_mounts_free(&mounts);
    assert_true(status == 0 || status == -ENOENT);
    return status == 0 ? path : NONE;
}

TEST(v2_has_one_hierarchy)
{
    const char *table = V2("/", "/cg");
    assert_string_equal(home(table, "0::/user.slice/a.scope\n", ""), "/cg/user.slice/a.scope");
    assert_string_equal(home(table, "0::/\n", ""), "/cg");
    assert_string_equal(home(table, "0::/a:b c", ""), "/cg/a:b c");
    assert_string_equal(home(table, "0::/a\n", "memory"), NONE);
}

TEST(v1_has_one_for_each_set_of_controllers)
{
    const char *table = V1("/", "/cg/both", "cpu,cpuacct") V1("/", "/cg/cpuset", "cpuset")
        V1("/", "/cg/memory", "memory") V2("/", "/cg/unified");
    const char *membership = "6:name=systemd:/n\n5:cpuset:/s\n4:cpu,cpuacct:/c\n3:memory:/m\n"
                             "2:pids:/p\n0::/u\n";
    assert_string_equal(home(table, membership, "memory"), "/cg/memory/m");
    assert_string_equal(home(table, membership, "cpu"), "/cg/both/c");
    assert_string_equal(home(table, membership, "cpuacct"), "/cg/both/c");
    assert_string_equal(home(table, membership, ""), "/cg/unified/u");
    assert_string_equal(home(table, membership, "pids"), NONE);
    assert_string_equal(home(table, membership, "freezer"), NONE);
}

TEST(a_cgroups_name_is_not_taken_for_a_controller)
{
    assert_string_equal(home(V1("/", "/cg", "memory"), "2:pids:/a:memory:/b\n", "memory"), NONE);
}

TEST(a_container_has_only_its_own_part_mounted)
{
    const char *table = V1("/docker/ab", "/cg", "memory");
    assert_string_equal(home(table, "3:memory:/docker/ab\n", "memory"), "/cg");
    assert_string_equal(home(table, "3:memory:/docker/ab/job\n", "memory"), "/cg/job");
    assert_string_equal(home(table, "3:memory:/docker/abc\n", "memory"), NONE);
    assert_string_equal(home(table, "3:memory:/docker\n", "memory"), NONE);
}

TEST(nothing_is_found_across_a_cgroup_namespace)
{
    assert_string_equal(home(V2("/", "/cg"), "0::/../sibling\n", ""), NONE);
    assert_string_equal(home(V2("/../..", "/cg"), "0::/\n", ""), NONE);
}

TEST(the_latest_mount_that_shows_the_cgroup_wins)
{
    const char *table = V2("/", "/old") V2("/a", "/new") V2("/other", "/newest");
    assert_string_equal(home(table, "0::/a/b\n", ""), "/new/b");
}

TEST(broken_lines_are_passed_over)
{
    assert_string_equal(home(V2("/", "/cg"), "", ""), NONE);
    assert_string_equal(home(V2("/", "/cg"), "\n0\n0:\n0::/a\n", ""), "/cg/a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(v2_has_one_hierarchy),
        cmocka_unit_test(v1_has_one_for_each_set_of_controllers),
        cmocka_unit_test(a_cgroups_name_is_not_taken_for_a_controller),
        cmocka_unit_test(a_container_has_only_its_own_part_mounted),
        cmocka_unit_test(nothing_is_found_across_a_cgroup_namespace),
        cmocka_unit_test(the_latest_mount_that_shows_the_cgroup_wins),
        cmocka_unit_test(broken_lines_are_passed_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
