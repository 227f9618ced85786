/* The input is an inventory's file. What is read from it is saved, and read the same again. */
#include "scratch.h"

#include "workspace/copy.h"

static bool same_entry(const struct copied_entry *a, const struct copied_entry *b)
{
    return strcmp(a->path, b->path) == 0 && a->inode == b->inode &&
           a->modified_ns == b->modified_ns && a->changed_ns == b->changed_ns;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_close int folder = scratch_renew("files");
    struct inventory first = {0};
    struct inventory second = {0};
    assert(create_file(folder, "a.inventory", data, size, 0600) == 0);
    if (inventory_load(&first, folder, "a") == 0) {
        assert(inventory_save(&first, folder, "b") == 0);
        assert(inventory_load(&second, folder, "b") == 0 && second.count == first.count);
    }
    for (size_t i = 0; i < second.count; i++)
        assert(same_entry(&first.items[i], &second.items[i]));
    inventory_free(&first);
    inventory_free(&second);
    return 0;
}
