#include "scratch.h"

#include <sys/resource.h>

/* 0 if it opens, or the negative errno. */
static int closing(int fd)
{
    return fd < 0 ? fd : close(fd);
}

static void set_mode(const char *path, mode_t mode)
{
    assert_int_equal(or_errno(fchmodat(scratch, path, mode, 0)), 0);
}

/* A chain of folders with a file in each, far longer than a path can be. */
static void add_chain(const char *top, int depth, mode_t mode)
{
    auto_close int folder = make_folders(scratch, top, 0700);
    for (int level = 0; level < depth; level++) {
        auto_close int parent = move_fd(&folder);
        folder = make_folders(parent, "one-level-further-down", 0700);
        assert_true(folder >= 0);
        assert_int_equal(create_file(parent, "file", "", 0, mode), 0);
        assert_int_equal(chmod_handle(parent, mode), 0);
    }
}

TEST(opening_stays_beneath_the_folder)
{
    add_folder("top");
    add_folder("top/inner");
    add_file("top/inner/file");
    add_file("outside");
    add_link("top/near", "inner");
    add_link("top/far", "../outside");
    auto_close int top = open_beneath(scratch, "top", O_PATH);

    assert_int_equal(closing(open_beneath(top, "", LIST_FOLDER)), 0);
    assert_int_equal(closing(open_beneath(top, "inner/file", O_RDONLY)), 0);
    assert_int_equal(open_beneath(top, "missing", O_RDONLY), -ENOENT);
    assert_int_equal(open_beneath(top, "../outside", O_RDONLY), -EXDEV);
    assert_int_equal(open_beneath(top, scratch_path, O_RDONLY), -EXDEV);
    assert_int_equal(open_beneath(top, "far", O_RDONLY), -ELOOP);
    assert_int_equal(open_beneath(top, "near/file", O_RDONLY), -ELOOP);
    assert_int_equal(fcntl(top, F_GETFD), FD_CLOEXEC);
}

TEST(force_opens_only_files_and_folders)
{
    add_file("file");
    set_mode("file", 0);
    add_link("link", "file");
    assert_int_equal(mkfifoat(scratch, "pipe", 0600), 0);

    assert_int_equal(open_beneath(scratch, "file", O_RDONLY), -EACCES);
    assert_int_equal(open_forcibly(scratch, "link"), -ELOOP);
    assert_int_equal(open_forcibly(scratch, "pipe"), -EINVAL);
    assert_int_equal(closing(open_forcibly(scratch, "file")), 0);
}

TEST(folders_are_made_but_not_through_links)
{
    assert_int_equal(closing(make_folders(scratch, "a//b/c/", 0700)), 0);
    assert_int_equal(closing(make_folders(scratch, "a/b/d", 0700)), 0);
    assert_true(exists("a/b/c") && exists("a/b/d"));

    add_link("link", "a");
    add_file("file");
    assert_true(make_folders(scratch, "link/new", 0700) < 0);
    assert_false(exists("a/new"));
    assert_int_equal(make_folders(scratch, "file/new", 0700), -ENOTDIR);
    assert_int_equal(make_folders(scratch, "..", 0700), -EXDEV);
}

TEST(a_listing_gives_each_entry_once)
{
    bool seen[1000] = {0};
    for (size_t i = 0; i < COUNT_OF(seen); i++) {
        char name[PATH_MAX];
        path_format(name, "%zu", i);
        (i % 2 ? add_file : add_folder)(name);
    }
    size_t count = 0;
    struct listing listing = {.fd = scratch};
    for (const struct dirent64 *entry; (entry = listing_next(&listing)); count++) {
        size_t i = strtoul(entry->d_name, NULL, 10);
        assert_false(seen[i]);
        assert_int_equal(entry->d_type, i % 2 ? DT_REG : DT_DIR);
        seen[i] = true;
    }
    assert_int_equal(listing.status, 0);
    assert_int_equal(count, COUNT_OF(seen));
}

TEST(removal_follows_no_link)
{
    add_folder("kept");
    add_file("kept/file");
    add_folder("top");
    add_link("top/folder", "../kept");
    add_link("top/file", "../kept/file");
    add_link("link", "kept");

    assert_int_equal(tree_remove(scratch, "top"), 0);
    assert_int_equal(tree_remove(scratch, "link"), 0);
    assert_int_equal(tree_remove(scratch, "missing"), 0);
    assert_false(exists("top") || exists("link"));
    assert_true(exists("kept/file"));
}

TEST(removal_passes_any_mode)
{
    for (mode_t mode = 0; mode <= 0700; mode += 0100) {
        add_chain("top", 3, mode);
        assert_int_equal(tree_remove(scratch, "top"), 0);
        assert_false(exists("top"));
    }
}

TEST(removal_passes_any_depth_with_few_descriptors)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = TREE_DEPTH_MAX + 32;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);

    const int depths[] = {TREE_DEPTH_MAX, TREE_DEPTH_MAX + 1, 8 * TREE_DEPTH_MAX};
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        add_chain("top", depths[i], 0);
        assert_int_equal(tree_remove(scratch, "top"), 0);
        assert_false(exists("top"));
    }
}

TEST(removal_survives_a_tree_that_uses_its_own_names)
{
    add_chain("top/hoisted-0", 3 * TREE_DEPTH_MAX, 0700);
    add_chain("top/hoisted-2", 2 * TREE_DEPTH_MAX, 0);
    add_file("top/hoisted-1");
    add_folder("top/hoisted-3");
    assert_int_equal(tree_remove(scratch, "top"), 0);
    assert_false(exists("top"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(opening_stays_beneath_the_folder),
        SCRATCH_TEST(force_opens_only_files_and_folders),
        SCRATCH_TEST(folders_are_made_but_not_through_links),
        SCRATCH_TEST(a_listing_gives_each_entry_once),
        SCRATCH_TEST(removal_follows_no_link),
        SCRATCH_TEST(removal_passes_any_mode),
        SCRATCH_TEST(removal_passes_any_depth_with_few_descriptors),
        SCRATCH_TEST(removal_survives_a_tree_that_uses_its_own_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
