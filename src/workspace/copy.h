/* Copies a project, or only its foreign files, into a folder that the command will own. */
#pragma once

#include <stdint.h>

#include "base/list.h"
#include "workspace/foreign.h"

struct copied_entry {
    char *path;
    ino_t inode;
    int64_t modified_ns;
    int64_t changed_ns;
};

/* What a whole copy held before the command ran, in the order of the paths. */
struct inventory {
    struct copied_entry *items;
    size_t count;
};

struct copy_request {
    int from;
    int to;
    const struct strings *left_out;       /* sorted paths below `from` */
    const struct ownership *only_foreign; /* NULL: everything */
    struct identity new_owner;
    struct inventory *inventory; /* may be NULL */
};

/* Leaves out sockets, FIFOs, devices and what the caller cannot read. */
int copy_tree(const struct copy_request *request, struct error *error);

const struct copied_entry *inventory_find(const struct inventory *inventory, const char *path);

/* Is this still the very entry that was copied, unchanged? */
bool copied_entry_matches(const struct copied_entry *entry, const struct stat *info);

/* Takes out the entries with these sorted paths. */
void inventory_remove(struct inventory *inventory, const struct strings *paths);

/* Adds entries that no file matches. Returns 0 or -ENOMEM. */
int inventory_add(struct inventory *inventory, const struct strings *paths);

/* These keep one in a file beside the copy `part`. They return 0 or a negative errno. */
int inventory_save(const struct inventory *inventory, int folder, const char *part);
int inventory_load(struct inventory *inventory, int folder, const char *part);
bool inventory_is_saved(int folder, const char *part);

void inventory_free(struct inventory *inventory);
