#include "workspace/changes.h"

#include <string.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"

struct walk {
    struct changes *changes;
    const struct layer *layer;
    struct buffer path;
    int depth;
    size_t spared; /* entries of the project that the command could not have deleted */
};

/* The same folder on both sides. One that is missing there is negative. */
struct pair {
    int upper;
    int lower;
    bool opaque; /* what the upper folder lacks is gone */
};

/* Type and permissions of an entry that counts, else 0. Setuid and setgid never leave. */
static mode_t kept_mode(const struct stat *info)
{
    bool counts = S_ISREG(info->st_mode) || S_ISDIR(info->st_mode) || S_ISLNK(info->st_mode);
    return counts ? info->st_mode & (S_IFMT | ACCESSPERMS) : 0;
}

/* A missing entry has a mode of 0. */
static int look(int folder, const char *name, struct stat *info)
{
    *info = (struct stat){0};
    if (folder < 0 || fstatat(folder, name, info, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    return errno == ENOENT ? 0 : negative_errno();
}

static int add_change(struct walk *walk, mode_t old_mode, mode_t new_mode, bool implied)
{
    struct changes *changes = walk->changes;
    struct change *items = array_grow(changes->items, changes->count, sizeof *items);
    if (!items)
        return -ENOMEM;
    changes->items = items;
    char *path = strdup(buffer_text(&walk->path));
    if (!path)
        return -ENOMEM;
    items[changes->count++] = (struct change){walk->layer, path, old_mode, new_mode, implied};
    return 0;
}

static bool same_bytes(int left, int right, off_t start, off_t length)
{
    char a[16384];
    char b[sizeof a];
    for (off_t end = start + length; start < end;) {
        size_t size = end - start < (off_t)sizeof a ? (size_t)(end - start) : sizeof a;
        ssize_t got = pread(left, a, size, start);
        if (got <= 0 || pread(right, b, (size_t)got, start) != got ||
            memcmp(a, b, (size_t)got) != 0)
            return false;
        start += got;
    }
    return true;
}

/* Compares wherever `guide` has data, so a huge sparse file costs only what it holds. */
static bool same_where_data(int guide, int other, off_t size)
{
    int more;
    for (off_t start = 0, length = 0; (more = next_extent(guide, size, &start, &length)) > 0;
         start += length)
        if (!same_bytes(guide, other, start, length))
            return false;
    return more == 0;
}

/* When in doubt the answer is no, which keeps the command's version. */
static bool same_content(const struct pair *pair, const char *name, const struct stat *info)
{
    if (S_ISLNK(info->st_mode)) {
        char a[PATH_MAX];
        char b[PATH_MAX];
        return read_link(pair->upper, name, a) == 0 && read_link(pair->lower, name, b) == 0 &&
               strcmp(a, b) == 0;
    }
    auto_close int upper = open_forcibly(pair->upper, name);
    auto_close int lower = open_beneath(pair->lower, name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (upper < 0 || lower < 0 || !same_where_data(upper, lower, info->st_size))
        return false;
    bool has_holes = info->st_blocks * 512 < info->st_size;
    return !has_holes || same_where_data(lower, upper, info->st_size);
}

static bool is_opaque(int folder)
{
    char value = 0;
    return fgetxattr(folder, "user.overlay.opaque", &value, 1) == 1 && value == 'y';
}

static int compare_folders(struct walk *walk, const struct pair *pair);

static int descend(struct walk *walk, const struct pair *outer, const char *name, mode_t old_mode,
                   mode_t new_mode)
{
    if (walk->depth >= TREE_DEPTH_MAX || walk->path.length + 1 + NAME_MAX >= PATH_MAX) {
        walk->changes->too_deep++;
        walk->spared++;
        return 0;
    }
    auto_close int upper = S_ISDIR(new_mode) ? open_forcibly(outer->upper, name) : -1;
    auto_close int lower = S_ISDIR(old_mode) ? open_beneath(outer->lower, name, LIST_FOLDER) : -1;
    if (S_ISDIR(new_mode) && upper < 0)
        return upper;
    if (S_ISDIR(old_mode) && lower < 0 && lower != -EACCES)
        return lower;
    struct pair pair = {upper, lower, outer->opaque || upper < 0 || is_opaque(upper)};
    walk->depth++;
    int status = compare_folders(walk, &pair);
    walk->depth--;
    return status;
}

static int compare_with_folder(struct walk *walk, const struct pair *pair, const char *name,
                               mode_t old_mode, mode_t new_mode)
{
    size_t changes_before = walk->changes->count;
    size_t spared_before = walk->spared;
    int status = descend(walk, pair, name, old_mode, new_mode);
    if (status < 0 || old_mode == new_mode || (new_mode == 0 && walk->spared > spared_before))
        return status;
    bool implied = (old_mode == 0 || new_mode == 0) && walk->changes->count > changes_before;
    return add_change(walk, old_mode, new_mode, implied);
}

static int compare_entry(struct walk *walk, const struct pair *pair, const char *name)
{
    const struct layer *layer = walk->layer;
    const char *path = buffer_text(&walk->path);
    struct stat old;
    struct stat new;
    int status = look(pair->upper, name, &new);
    if (status < 0 || (status = look(pair->lower, name, &old)) < 0)
        return status;

    const struct copied_entry *copied =
        layer->inventory ? inventory_find(layer->inventory, path) : NULL;
    bool unseen = layer->inventory ? !copied : strings_search(&layer->hidden, path);
    if (strings_search(&layer->covered, path) || (unseen && !kept_mode(&new))) {
        walk->spared += old.st_mode != 0;
        return 0;
    }
    mode_t old_mode = unseen ? 0 : kept_mode(&old);
    mode_t new_mode = kept_mode(&new);
    /* An untouched copy is no change, whatever has happened to the original since. */
    bool untouched = copied_entry_matches(copied, &new);
    if (untouched && S_ISDIR(new_mode))
        return descend(walk, pair, name, S_ISDIR(old_mode) ? old_mode : 0, new_mode);
    if (untouched)
        return 0;
    if (S_ISDIR(old_mode) || S_ISDIR(new_mode))
        return compare_with_folder(walk, pair, name, old_mode, new_mode);
    if (old_mode == new_mode &&
        (new_mode == 0 || (old.st_size == new.st_size &&same_content(pair, name, &new))))
        return 0;
    return add_change(walk, old_mode, new_mode, false);
}

/* Compares each name in `folder`, but for those that `done` also has. */
static int compare_names(struct walk *walk, const struct pair *pair, int folder, int done)
{
    size_t length = walk->path.length;
    struct listing listing = {.fd = folder};
    for (const struct dirent64 *entry; (entry = listing_next(&listing));) {
        struct stat twin;
        if (done >= 0 && fstatat(done, entry->d_name, &twin, AT_SYMLINK_NOFOLLOW) == 0)
            continue;
        buffer_printf(&walk->path, "%s%s", length ? "/" : "", entry->d_name);
        int status = walk->path.failed ? -ENOMEM : compare_entry(walk, pair, entry->d_name);
        if (status < 0)
            return status;
        buffer_truncate(&walk->path, length);
    }
    return listing.status;
}

static int compare_folders(struct walk *walk, const struct pair *pair)
{
    int status = pair->upper < 0 ? 0 : compare_names(walk, pair, pair->upper, -1);
    if (status == 0 && pair->opaque && pair->lower >= 0)
        status = compare_names(walk, pair, pair->lower, pair->upper);
    return status;
}

static int by_path(const void *left, const void *right)
{
    return strcmp(((const struct change *)left)->path, ((const struct change *)right)->path);
}

int changes_collect(struct changes *changes, const struct layer *layer, struct error *error)
{
    size_t first = changes->count;
    struct walk walk = {.changes = changes, .layer = layer};
    int status = compare_folders(
        &walk, &(struct pair){layer->upper, layer->lower, layer->inventory != NULL});
    if (status < 0)
        fail(error, -status, "cannot compare %s/%s", layer->root, buffer_text(&walk.path));
    buffer_free(&walk.path);
    if (changes->count > first)
        qsort(changes->items + first, changes->count - first, sizeof *changes->items, by_path);
    return status;
}

const char *change_kind(const struct change *change)
{
    return change->old_mode == 0 ? "added" : change->new_mode == 0 ? "deleted" : "modified";
}

size_t changes_count_listed(const struct changes *changes)
{
    size_t count = 0;
    for (size_t i = 0; i < changes->count; i++)
        count += !changes->items[i].implied;
    return count;
}

void changes_free(struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        free(changes->items[i].path);
    free(changes->items);
    *changes = (struct changes){0};
}
