#include "review/review.h"

#include <string.h>
#include <sys/file.h>

#include "base/path.h"
#include "base/tree.h"
#include "review/holds.h"

static int open_roots(struct review *review, struct error *error)
{
    for (size_t i = 0; i < review->manifest.root_count; i++) {
        const char *path = review->manifest.roots[i].path;
        review->roots[i] = open_exact(path, O_PATH | O_DIRECTORY);
        if (review->roots[i] < 0)
            return fail(error, -review->roots[i], "%s holds changes to %s", review->entry->id,
                        path);
    }
    return 0;
}

int review_open(struct review *review, const struct caller *caller, const struct state *state,
                const struct catalog_entry *entry, bool for_change, struct error *error)
{
    *review = (struct review){
        .caller = caller, .state = state, .entry = entry, .data = -1, .parent.fd = -1};
    for (size_t i = 0; i < MANIFEST_ROOTS_MAX; i++)
        review->roots[i] = -1;
    review->folder = catalog_open(state, entry, for_change ? LOCK_EX : LOCK_SH, error);
    if (review->folder < 0)
        return review->folder;
    if (manifest_read(&review->manifest, review->folder, false, error) < 0)
        return error_prefix(error, "cannot read the changes of %s", entry->id);
    review->data = open_beneath(review->folder, DATA_FILE, O_RDONLY);
    if (review->data < 0)
        return fail(error, -review->data, "cannot read the changes of %s", entry->id);
    review->resuming = faccessat(review->folder, APPLYING_MARK, F_OK, 0) == 0;
    /* Only an apply needs the lock for long. A diff may sit in a pager. */
    if (!for_change)
        flock(review->folder, LOCK_UN);
    review->assessments = calloc(review->manifest.count + 1, sizeof *review->assessments);
    if (!review->assessments)
        return out_of_memory(error);
    int status = open_roots(review, error);
    return status < 0 ? status : holds_mark(review, error);
}

void review_forget_parent(struct review *review)
{
    close_fd(&review->parent.fd);
}

int review_parent(struct review *review, const struct kept_change *change)
{
    size_t length = (size_t)(path_last(change->path) - change->path);
    if (review->parent.fd >= 0 && review->parent.root == change->root &&
        strncmp(review->parent.path, change->path, length) == 0 && !review->parent.path[length])
        return review->parent.fd;
    review_forget_parent(review);
    memcpy(review->parent.path, change->path, length);
    review->parent.path[length] = '\0';
    review->parent.root = change->root;
    review->parent.fd =
        open_beneath(review->roots[change->root], review->parent.path, O_PATH | O_DIRECTORY);
    return review->parent.fd;
}

static int look(struct review *review, const struct kept_change *change, struct stat *now)
{
    *now = (struct stat){0};
    int parent = review_parent(review, change);
    int status = parent < 0
                     ? parent
                     : or_errno(fstatat(parent, path_last(change->path), now, AT_SYMLINK_NOFOLLOW));
    return status == -ENOENT || status == -ENOTDIR || status == -ELOOP ? 0 : status;
}

int review_look(struct review *review, const struct kept_change *change, struct stat *now)
{
    int status = look(review, change, now);
    return status == -EACCES && unlock_own_files() ? look(review, change, now) : status;
}

void review_name(const struct review *review, const struct kept_change *change, size_t length,
                 char *name)
{
    const char *root = review->manifest.roots[change->root].path;
    char part[PATH_MAX];
    path_format(part, "%.*s", (int)strnlen(change->path, length), change->path);
    path_join(name, strcmp(root, review->manifest.project) == 0 && part[0] ? "" : root, part);
}

void review_close(struct review *review)
{
    review_forget_parent(review);
    for (size_t i = 0; i < MANIFEST_ROOTS_MAX; i++)
        close_fd(&review->roots[i]);
    free(review->assessments);
    review->assessments = NULL;
    manifest_free(&review->manifest);
    close_fd(&review->data);
    close_fd(&review->folder);
}
