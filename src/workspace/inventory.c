/* An inventory on disk: "INODE MODIFIED CHANGED PATH" and a NUL for each entry, in their order. */
#include <inttypes.h>
#include <string.h>

#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "workspace/copy.h"
#include "workspace/layers.h"

#define INVENTORY_BYTES_MAX ((size_t)4 << 30)

static const char *name_file(char *name, const char *part)
{
    path_format(name, "%s" INVENTORY_ENDING, part);
    return name;
}

bool inventory_is_saved(int folder, const char *part)
{
    char name[PATH_MAX];
    return faccessat(folder, name_file(name, part), F_OK, 0) == 0;
}

int inventory_save(const struct inventory *inventory, int folder, const char *part)
{
    char name[PATH_MAX];
    auto_buffer struct buffer text = {0};
    for (size_t i = 0; i < inventory->count; i++) {
        const struct copied_entry *entry = &inventory->items[i];
        buffer_printf(&text, "%ju %" PRId64 " %" PRId64 " ", (uintmax_t)entry->inode,
                      entry->modified_ns, entry->changed_ns);
        buffer_append(&text, entry->path, strlen(entry->path) + 1);
    }
    return replace_file(folder, name_file(name, part), &text);
}

int inventory_load(struct inventory *inventory, int folder, const char *part)
{
    char name[PATH_MAX];
    auto_buffer struct buffer text = {0};
    int status = read_file(folder, name_file(name, part), &text, INVENTORY_BYTES_MAX);
    for (char *at = text.data; status == 0 && at && at < text.data + text.length;
         at += strlen(at) + 1) {
        struct copied_entry *items = array_grow(inventory->items, inventory->count, sizeof *items);
        if (!items)
            return -ENOMEM;
        inventory->items = items;
        struct copied_entry entry = {.inode = strtoull(at, &at, 10)};
        entry.modified_ns = strtoll(at, &at, 10);
        entry.changed_ns = strtoll(at, &at, 10);
        if (*at != ' ')
            return -EINVAL;
        if (!(entry.path = strdup(at + 1)))
            return -ENOMEM;
        items[inventory->count++] = entry;
    }
    return status;
}
