#include "scratch.h"

#include "workspace/copy.h"

#define auto_inventory __attribute__((cleanup(inventory_free)))

TEST(entries_come_back_as_they_were)
{
    struct copied_entry items[] = {
        {(char[]){""}, 0, 0, 0},
        {(char[]){" 1 2 "}, (ino_t)-1, INT64_MIN, INT64_MAX},
        {(char[]){"a/\n\xff"}, 7, -1, 1},
    };
    auto_inventory struct inventory loaded = {0};
    assert_int_equal(inventory_save(&(struct inventory){items, 3}, scratch, "part"), 0);
    assert_int_equal(inventory_load(&loaded, scratch, "part"), 0);
    assert_int_equal(loaded.count, 3);
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        const struct copied_entry *found = inventory_find(&loaded, items[i].path);
        assert_ptr_equal(found, &loaded.items[i]);
        assert_int_equal(found->inode, items[i].inode);
        assert_int_equal(found->modified_ns, items[i].modified_ns);
        assert_int_equal(found->changed_ns, items[i].changed_ns);
    }
}

TEST(an_empty_one_is_not_a_missing_one)
{
    auto_inventory struct inventory loaded = {0};
    assert_false(inventory_is_saved(scratch, "part"));
    assert_int_equal(inventory_load(&loaded, scratch, "part"), -ENOENT);
    assert_int_equal(inventory_save(&loaded, scratch, "part"), 0);
    assert_true(inventory_is_saved(scratch, "part"));
    assert_int_equal(inventory_load(&loaded, scratch, "part"), 0);
    assert_int_equal(loaded.count, 0);
}

TEST(a_damaged_one_is_refused)
{
    static const char *const texts[] = {"path", "1 2 3", "1 2 3path"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        auto_inventory struct inventory loaded = {0};
        unlinkat(scratch, "part.inventory", 0);
        create_file(scratch, "part.inventory", texts[i], strlen(texts[i]) + 1, 0600);
        assert_int_equal(inventory_load(&loaded, scratch, "part"), -EINVAL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(entries_come_back_as_they_were),
        SCRATCH_TEST(an_empty_one_is_not_a_missing_one),
        SCRATCH_TEST(a_damaged_one_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
