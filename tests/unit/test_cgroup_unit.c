#include "unit.h"

#include "jail/cgroup_unit.h"

#define SLICE "/user.slice/user-1000.slice"
#define MANAGER SLICE "/user@1000.service"
#define SESSION SLICE "/session-3.scope"
#define TERMINAL MANAGER "/app.slice/terminal.scope"

enum {
    ROOT = 0,
    USER = 1000,
    OTHER = 1001
};

static const struct cgroup_unit *unit_of(const char *cgroup, uid_t uid)
{
    static struct cgroup_unit unit;
    cgroup_unit_of(cgroup, uid, &unit);
    return &unit;
}

TEST(the_innermost_unit_is_found)
{
    assert_string_equal(unit_of(TERMINAL, USER)->path, TERMINAL);
    assert_string_equal(unit_of("/system.slice/a.service/b/c", ROOT)->path,
                        "/system.slice/a.service");
    assert_string_equal(unit_of("/system.slice/by-hand", ROOT)->path, "/system.slice");
    assert_string_equal(unit_of("/ci/self", USER)->path, "");
    assert_string_equal(unit_of("/", USER)->path, "");
}

TEST(a_login_may_be_left_by_its_user_and_by_root)
{
    assert_true(unit_of(SESSION, USER)->may_leave);
    assert_true(unit_of(SESSION, ROOT)->may_leave);
    assert_false(unit_of(SESSION, OTHER)->may_leave);
    assert_false(unit_of(TERMINAL, OTHER)->may_leave);
    assert_string_equal(unit_of(SESSION, USER)->slice, SLICE);
}

TEST(services_containers_and_cgroups_made_by_hand_may_not_be_left)
{
    const char *const kept[] = {"/system.slice/cron.service", "/system.slice/docker-ab.scope",
                                "/user.slice/user-1000.slice/run-r1.scope", SLICE, "/ci/self"};
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++) {
        assert_false(unit_of(kept[i], ROOT)->may_leave);
        assert_false(unit_of(kept[i], USER)->may_leave);
    }
}

TEST(a_process_that_systemd_never_placed_may_leave)
{
    assert_true(unit_of("/", USER)->may_leave);
    assert_true(unit_of("/init.scope", ROOT)->may_leave);
    assert_string_equal(unit_of("/init.scope", ROOT)->slice, "/");
}

TEST(the_slice_is_one_that_the_callers_systemd_can_use)
{
    assert_string_equal(unit_of(TERMINAL, USER)->slice, MANAGER "/app.slice");
    assert_string_equal(unit_of(TERMINAL, ROOT)->slice, SLICE);
    assert_true(unit_of(TERMINAL, USER)->same_manager);
    assert_true(unit_of(SESSION, ROOT)->same_manager);
    assert_false(unit_of(TERMINAL, ROOT)->same_manager);
    assert_false(unit_of(SESSION, USER)->same_manager);
    assert_false(unit_of(MANAGER "/init.scope", USER)->same_manager);
}

TEST(an_escaped_name_is_given_as_systemd_knows_it)
{
    assert_string_equal(cgroup_unit_name("/a.slice/_cpu.service"), "cpu.service");
    assert_string_equal(cgroup_unit_name(SESSION), "session-3.scope");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_innermost_unit_is_found),
        cmocka_unit_test(a_login_may_be_left_by_its_user_and_by_root),
        cmocka_unit_test(services_containers_and_cgroups_made_by_hand_may_not_be_left),
        cmocka_unit_test(a_process_that_systemd_never_placed_may_leave),
        cmocka_unit_test(the_slice_is_one_that_the_callers_systemd_can_use),
        cmocka_unit_test(an_escaped_name_is_given_as_systemd_knows_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
