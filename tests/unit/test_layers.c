#include "scratch.h"

#include <sys/xattr.h>

#include "workspace/layers.h"

static struct stat look(const char *path)
{
    struct stat info = {0};
    fstatat(scratch, path, &info, AT_SYMLINK_NOFOLLOW);
    return info;
}

static void add_path(const char *path)
{
    auto_close int folder = make_folders(scratch, path, 0700);
    assert_true(folder >= 0);
}

static bool is_opaque(const char *path)
{
    auto_close int folder = open_beneath(scratch, path, LIST_FOLDER);
    return layer_is_opaque(folder);
}

/* Lays "from" over "to". */
static int merge(struct merging how)
{
    add_path("to");
    auto_close int from = open_beneath(scratch, "from", LIST_FOLDER);
    auto_close int to = open_beneath(scratch, "to", LIST_FOLDER);
    how.prefix = how.prefix ? how.prefix : "";
    return layer_merge(from, to, &how, &(struct error){0});
}

TEST(folders_merge_and_the_upper_entry_wins)
{
    add_path("from/p/both");
    add_path("to/p/both");
    add_path("to/p/folder/deep");
    add_file("from/p/both/new");
    add_file("to/p/both/old");
    add_file("from/p/folder");
    add_link("from/p/link", "nowhere");
    add_file("to/p/link");
    assert_int_equal(mkfifoat(scratch, "from/p/fifo", 0600), 0);
    assert_int_equal(fchmodat(scratch, "from/p/folder", 04750, 0), 0);
    assert_int_equal(utimensat(scratch, "from/p/both", (struct timespec[]){{5, 0}, {5, 0}}, 0), 0);
    assert_int_equal(merge((struct merging){0}), 0);
    assert_true(exists("to/p/both/new") && exists("to/p/both/old") && exists("to/p/fifo"));
    assert_int_equal(look("to/p/both").st_mtime, 5);
    assert_int_equal(look("to/p/folder").st_mode, S_IFREG | 0750);
    assert_int_equal(look("to/p/folder").st_size, 7);
    assert_true(S_ISLNK(look("to/p/link").st_mode));
}

static void merge_what_hides(bool flatten)
{
    add_path("from/p/opaque");
    add_path("to/p/opaque/old");
    add_path("to/p/gone/old");
    auto_close int folder = open_beneath(scratch, "from/p/opaque", LIST_FOLDER);
    if (fsetxattr(folder, "user.overlay.opaque", "y", 1, 0) < 0 ||
        mknodat(scratch, "from/p/gone", S_IFCHR, 0) < 0)
        skip();
    add_path("from/p/reborn");
    assert_int_equal(mknodat(scratch, "to/p/reborn", S_IFCHR, 0), 0);
    assert_int_equal(merge((struct merging){.flatten = flatten}), 0);
    assert_false(exists("to/p/opaque/old"));
    assert_int_equal(look("to/p/gone").st_mode & S_IFMT, flatten ? 0 : S_IFCHR);
    assert_int_equal(is_opaque("to/p/opaque"), !flatten);
    assert_int_equal(is_opaque("to/p/reborn"), !flatten);
}

TEST(what_hides_goes_on_hiding)
{
    merge_what_hides(false);
}

TEST(flattening_carries_out_what_hides)
{
    merge_what_hides(true);
}

TEST(a_link_in_the_target_is_replaced_and_not_followed)
{
    add_folder("outside");
    add_path("from/p/folder/new");
    add_file("from/p/file");
    add_path("to/p");
    add_link("to/p/folder", "../../outside");
    add_link("to/p/file", "../../outside/file");
    assert_int_equal(merge((struct merging){.flatten = true}), 0);
    assert_true(exists("to/p/folder/new") && !exists("outside/new") && !exists("outside/file"));
}

TEST(files_are_shared_only_when_asked_and_names_of_one_file_stay_so)
{
    add_path("from/p");
    add_file("from/p/a");
    assert_int_equal(linkat(scratch, "from/p/a", scratch, "from/p/b", 0), 0);
    for (int by_link = 0; by_link < 2; by_link++) {
        assert_int_equal(merge((struct merging){.by_link = by_link}), 0);
        assert_int_equal(look("to/p/a").st_ino, look("to/p/b").st_ino);
        assert_int_equal(look("to/p/a").st_ino == look("from/p/a").st_ino, by_link);
    }
}

TEST(only_the_wanted_parts_are_taken)
{
    add_path("from/layer-0/shm");
    add_path("from/home");
    add_path("from/work-0");
    add_path("from/shm");
    add_file("from/" WHOLE_FILE);
    assert_int_equal(merge((struct merging){.prefix = PROJECT_PART_PREFIX}), 0);
    assert_true(exists("to/layer-0/shm") && !exists("to/home"));
    assert_int_equal(merge((struct merging){0}), 0);
    assert_true(exists("to/home"));
    assert_false(exists("to/work-0") || exists("to/shm") || exists("to/" WHOLE_FILE));
}

TEST(too_deep_a_tree_is_an_error_unless_lenient)
{
    auto_buffer struct buffer path = {0};
    buffer_append_text(&path, "from");
    for (int i = 0; i < TREE_DEPTH_MAX + 3; i++)
        buffer_append_text(&path, "/d");
    add_path(path.data);
    assert_int_equal(merge((struct merging){0}), -ELOOP);
    assert_int_equal(merge((struct merging){.is_lenient = true}), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(folders_merge_and_the_upper_entry_wins),
        SCRATCH_TEST(what_hides_goes_on_hiding),
        SCRATCH_TEST(flattening_carries_out_what_hides),
        SCRATCH_TEST(a_link_in_the_target_is_replaced_and_not_followed),
        SCRATCH_TEST(files_are_shared_only_when_asked_and_names_of_one_file_stay_so),
        SCRATCH_TEST(only_the_wanted_parts_are_taken),
        SCRATCH_TEST(too_deep_a_tree_is_an_error_unless_lenient),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
