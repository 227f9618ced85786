#include "scratch.h"

#include <signal.h>
#include <sys/inotify.h>
#include <sys/wait.h>

#include "base/lease.h"
#include "workspace/state.h"

TEST(a_folder_lasts_as_long_as_its_lease)
{
    int lease = lease_take(scratch, "run-1", 0700);
    assert_true(lease >= 0);
    add_file("run-1/work");
    lease_sweep(scratch, "run-", tree_remove);
    assert_true(exists("run-1/work"));

    close(lease);
    lease_sweep(scratch, "run-", tree_remove);
    assert_false(exists("run-1"));
}

TEST(a_name_in_use_is_refused)
{
    add_folder("run-1");
    assert_int_equal(lease_take(scratch, "run-1", 0700), -EEXIST);
    assert_int_equal(lease_take(scratch, "missing/run-1", 0700), -ENOENT);
}

TEST(a_sweep_takes_only_folders_with_the_prefix)
{
    add_folder("run-left");
    add_folder("other");
    add_file("run-file");
    add_link("run-link", "other");
    lease_sweep(scratch, "run-", tree_remove);
    assert_false(exists("run-left"));
    assert_true(exists("other") && exists("run-file") && exists("run-link"));
}

TEST(a_killed_makers_folder_is_swept)
{
    pid_t maker = fork();
    assert_true(maker >= 0);
    if (maker == 0) {
        lease_take(scratch, "run-1", 0700);
        raise(SIGKILL);
    }
    assert_int_equal(waitpid(maker, NULL, 0), maker);
    assert_true(exists("run-1"));
    lease_sweep(scratch, "run-", tree_remove);
    assert_false(exists("run-1"));
}

TEST(a_lease_holds_against_a_sweep_at_the_same_time)
{
    pid_t sweeper = fork();
    assert_true(sweeper >= 0);
    if (sweeper == 0)
        for (alarm(20);;)
            lease_sweep(scratch, "run-", tree_remove);

    int lost = 0;
    for (int i = 0; i < 1000; i++) {
        char name[PATH_MAX];
        path_format(name, "run-%d", i);
        auto_close int lease = lease_take(scratch, name, 0700);
        lost += lease < 0 || create_file(lease, "work", "", 0, 0600) < 0 || !exists(name);
    }
    kill(sweeper, SIGKILL);
    assert_int_equal(waitpid(sweeper, NULL, 0), sweeper);
    assert_int_equal(lost, 0);
}

static volatile sig_atomic_t adoption;

static void adopt_the_removed(int number)
{
    (void)number;
    auto_close int lease = lease_adopt(scratch, SCRATCH_FOLDER "/old.removed");
    adoption = lease;
}

/* The signal comes as the folder is moved aside, and stands for another run's sweep. */
TEST(a_sweep_does_not_join_a_removal_that_is_under_way)
{
    add_folder(SCRATCH_FOLDER);
    add_folder("old");
    auto_close int aside = open_beneath(scratch, SCRATCH_FOLDER, O_PATH);
    auto_close int watch = inotify_init1(IN_CLOEXEC);
    assert_true(inotify_add_watch(watch, handle_path(aside).text, IN_MOVED_TO) >= 0);
    sigaction(SIGIO, &(struct sigaction){.sa_handler = adopt_the_removed}, NULL);
    assert_int_equal(fcntl(watch, F_SETOWN, getpid()), 0);
    assert_int_equal(fcntl(watch, F_SETFL, O_ASYNC), 0);
    assert_int_equal(state_remove(&(struct state){.fd = scratch}, scratch, "old"), 0);
    assert_int_equal(adoption, -EWOULDBLOCK);
    assert_false(exists("old") || exists(SCRATCH_FOLDER "/old.removed"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_folder_lasts_as_long_as_its_lease),
        SCRATCH_TEST(a_name_in_use_is_refused),
        SCRATCH_TEST(a_sweep_takes_only_folders_with_the_prefix),
        SCRATCH_TEST(a_killed_makers_folder_is_swept),
        SCRATCH_TEST(a_lease_holds_against_a_sweep_at_the_same_time),
        SCRATCH_TEST(a_sweep_does_not_join_a_removal_that_is_under_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
