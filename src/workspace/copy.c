#include "workspace/copy.h"

#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/tree.h"

struct copier {
    const struct copy_request *request;
    struct buffer path;
};

/* A folder being read. Its twin is made only once something goes into it. */
struct level {
    struct level *parent;
    const char *name;
    int from;
    int to; /* -1 until then */
    int depth;
};

static int open_twin(struct level *level)
{
    if (level->to >= 0 || !level->parent)
        return level->to;
    int parent = open_twin(level->parent);
    if (parent < 0)
        return parent;
    if (mkdirat(parent, level->name, 0700) < 0)
        return negative_errno();
    level->to = open_beneath(parent, level->name, LIST_FOLDER);
    return level->to;
}

static int record(struct copier *copier, int folder, const char *name)
{
    struct inventory *inventory = copier->request->inventory;
    struct stat info;
    if (!inventory)
        return 0;
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return negative_errno();
    struct copied_entry *items = array_grow(inventory->items, inventory->count, sizeof *items);
    if (!items)
        return -ENOMEM;
    inventory->items = items;
    char *path = strdup(buffer_text(&copier->path));
    if (!path)
        return -ENOMEM;
    items[inventory->count++] = (struct copied_entry){path, info.st_ino, nanoseconds(info.st_mtim),
                                                      nanoseconds(info.st_ctim)};
    return 0;
}

/* The copy is holdfast's alone until the sandbox starts, so its names can be trusted. */
static int finish_entry(struct copier *copier, int to, const char *name, const struct stat *info)
{
    struct identity owner = copier->request->new_owner;
    mode_t kept = ACCESSPERMS | (S_ISDIR(info->st_mode) ? S_ISGID | S_ISVTX : 0);
    struct timespec times[] = {info->st_atim, info->st_mtim};
    if (fchownat(to, name, owner.uid, owner.gid, AT_SYMLINK_NOFOLLOW) < 0 ||
        (!S_ISLNK(info->st_mode) && fchmodat(to, name, info->st_mode & kept, 0) < 0) ||
        utimensat(to, name, times, AT_SYMLINK_NOFOLLOW) < 0)
        return negative_errno();
    return record(copier, to, name);
}

static int copy_file(struct level *level, const char *name)
{
    auto_close int from = open_beneath(level->from, name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat info;
    if (from < 0)
        return from;
    if (fstat(from, &info) < 0 || !S_ISREG(info.st_mode))
        return -ENOENT;
    int folder = open_twin(level);
    if (folder < 0)
        return folder;
    auto_close int to = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return to < 0 ? negative_errno() : copy_content(from, info.st_size, to);
}

static int copy_link(struct level *level, const char *name)
{
    char target[PATH_MAX];
    int status = read_link(level->from, name, target);
    int folder = status < 0 ? status : open_twin(level);
    return folder < 0 ? folder : or_errno(symlinkat(target, folder, name));
}

static int copy_entries(struct copier *copier, struct level *level);

/* Returns 1 if the folder has a twin afterwards. */
static int copy_folder(struct copier *copier, struct level *parent, const char *name, bool wanted)
{
    if (parent->depth >= TREE_DEPTH_MAX)
        return -ELOOP;
    auto_close int from = open_beneath(parent->from, name, LIST_FOLDER);
    if (from < 0)
        return from;
    struct level level = {parent, name, from, -1, parent->depth + 1};
    int status = wanted ? open_twin(&level) : 0;
    if (status >= 0)
        status = copy_entries(copier, &level);
    auto_close int twin = level.to;
    return status < 0 ? status : twin >= 0;
}

static int copy_entry(struct copier *copier, struct level *level, const char *name)
{
    const struct copy_request *request = copier->request;
    struct stat info;
    if (strings_search(request->left_out, buffer_text(&copier->path)))
        return 0;
    if (fstatat(level->from, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return negative_errno();
    bool wanted =
        !request->only_foreign || needs_stand_in(request->only_foreign, level->from, name, &info);
    int status = 0;
    if (S_ISDIR(info.st_mode)) {
        status = copy_folder(copier, level, name, wanted);
        wanted = status > 0;
    } else if (wanted && S_ISREG(info.st_mode)) {
        status = copy_file(level, name);
    } else if (wanted && S_ISLNK(info.st_mode)) {
        status = copy_link(level, name);
    } else {
        wanted = false;
    }
    return status < 0 || !wanted ? status : finish_entry(copier, level->to, name, &info);
}

static int copy_entries(struct copier *copier, struct level *level)
{
    size_t length = copier->path.length;
    struct listing listing = {.fd = level->from};
    for (const struct dirent64 *entry; (entry = listing_next(&listing));) {
        buffer_printf(&copier->path, "%s%s", length ? "/" : "", entry->d_name);
        int status = copier->path.failed ? -ENOMEM : copy_entry(copier, level, entry->d_name);
        if (status < 0 && status != -ENOENT && status != -EACCES)
            return status;
        buffer_truncate(&copier->path, length);
    }
    return listing.status;
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct copied_entry *)left)->path,
                  ((const struct copied_entry *)right)->path);
}

int copy_tree(const struct copy_request *request, struct error *error)
{
    struct copier copier = {.request = request};
    auto_close int from = open_beneath(request->from, "", LIST_FOLDER);
    struct level top = {.from = from, .to = request->to};
    int status = from < 0 ? from : copy_entries(&copier, &top);
    if (status == 0)
        status = or_errno(fchownat(request->to, "", request->new_owner.uid, request->new_owner.gid,
                                   AT_EMPTY_PATH));
    if (status < 0)
        fail(error, -status, "cannot copy ./%s", buffer_text(&copier.path));
    buffer_free(&copier.path);
    struct inventory *inventory = request->inventory;
    if (inventory && inventory->count > 1)
        qsort(inventory->items, inventory->count, sizeof *inventory->items, compare_paths);
    return status;
}

const struct copied_entry *inventory_find(const struct inventory *inventory, const char *path)
{
    struct copied_entry key = {.path = (char *)path};
    return inventory->count == 0
               ? NULL
               : bsearch(&key, inventory->items, inventory->count, sizeof key, compare_paths);
}

void inventory_remove(struct inventory *inventory, const struct strings *paths)
{
    size_t kept = 0;
    for (size_t i = 0; i < inventory->count; i++) {
        if (strings_search(paths, inventory->items[i].path))
            free(inventory->items[i].path);
        else
            inventory->items[kept++] = inventory->items[i];
    }
    inventory->count = kept;
}

int inventory_add(struct inventory *inventory, const struct strings *paths)
{
    for (size_t i = 0; i < paths->count; i++) {
        struct copied_entry *items = array_grow(inventory->items, inventory->count, sizeof *items);
        if (items)
            inventory->items = items;
        char *path = items ? strdup(paths->items[i]) : NULL;
        if (!path)
            return -ENOMEM;
        items[inventory->count++] = (struct copied_entry){.path = path, .changed_ns = -1};
    }
    if (inventory->count > 1)
        qsort(inventory->items, inventory->count, sizeof *inventory->items, compare_paths);
    return 0;
}

bool copied_entry_matches(const struct copied_entry *entry, const struct stat *info)
{
    return entry && entry->inode == info->st_ino &&
           entry->modified_ns == nanoseconds(info->st_mtim) &&
           entry->changed_ns == nanoseconds(info->st_ctim);
}

void inventory_free(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->count; i++)
        free(inventory->items[i].path);
    free(inventory->items);
    *inventory = (struct inventory){0};
}
