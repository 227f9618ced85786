#include "review/apply.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "review/content.h"

struct application {
    struct review *review;
    bool force;
    char draft[64];   /* what an entry is called until it is whole */
    int64_t delay_ns; /* between the run's end and now */
    void *linked;     /* a tree of the written files that have other names */
    bool *keeps_mode; /* folders that the user had made too */
};

typedef int pass(struct application *self, size_t index);

static int chmod_folder(struct review *review, const struct kept_change *change, mode_t keep,
                        mode_t add)
{
    int parent = review_parent(review, change);
    auto_close int folder =
        parent < 0 ? parent : open_beneath(parent, path_last(change->path), O_PATH | O_DIRECTORY);
    struct stat info;
    if (folder < 0 || fstat(folder, &info) < 0)
        return 0; /* There is no folder here, or not yet. */
    mode_t mode = (info.st_mode & keep) | add;
    return mode == (info.st_mode & ALLPERMS) ? 0 : chmod_handle(folder, mode);
}

/* A read-only folder is opened for the time of the apply. */
static int open_folder(struct application *self, size_t index)
{
    const struct kept_change *change = &self->review->manifest.changes[index];
    struct stat now;
    int status = review_look(self->review, change, &now);
    if (status < 0 || !S_ISDIR(now.st_mode))
        return status;
    self->keeps_mode[index] = !S_ISDIR(change->old_mode) && !self->review->resuming &&
                              stamp_of(&now).mode != change->new_mode;
    return self->keeps_mode[index] ? 0 : chmod_folder(self->review, change, ALLPERMS, S_IRWXU);
}

static int close_folder(struct application *self, size_t index)
{
    const struct kept_change *change = &self->review->manifest.changes[index];
    bool is_done = self->review->assessments[index].standing == STANDING_DONE;
    mode_t mode = is_done && S_ISDIR(change->new_mode) ? change->new_mode : change->old_mode;
    if (!S_ISDIR(mode) || self->keeps_mode[index])
        return 0;
    return chmod_folder(self->review, change, S_ISGID | S_ISVTX, mode & ACCESSPERMS);
}

/* The user may be at work even now, so this is asked again just before each entry is touched. */
static bool may_touch(struct application *self, size_t index, const struct stat *now)
{
    struct review *review = self->review;
    const struct kept_change *change = &review->manifest.changes[index];
    if (self->force || now->st_mode == 0 || S_ISDIR(now->st_mode) ||
        review_is_untouched(review, change, now))
        return true;
    review->assessments[index].standing = STANDING_CONFLICT;
    return false;
}

static int remove_old(struct application *self, size_t index)
{
    const struct kept_change *change = &self->review->manifest.changes[index];
    enum standing *standing = &self->review->assessments[index].standing;
    struct stat now;
    int status = *standing == STANDING_PENDING ? review_look(self->review, change, &now) : 0;
    if (status < 0 || *standing != STANDING_PENDING || !may_touch(self, index, &now))
        return status;
    bool is_in_the_way = !change->new_mode || S_ISDIR(now.st_mode) != S_ISDIR(change->new_mode);
    if (now.st_mode && is_in_the_way)
        status = or_errno(unlinkat(review_parent(self->review, change), path_last(change->path),
                                   S_ISDIR(now.st_mode) ? AT_REMOVEDIR : 0));
    /* What is left in a folder is the user's own or hidden, and keeps the folder there. */
    bool stays = status == -ENOTEMPTY || status == -EEXIST;
    if (stays && change->new_mode)
        *standing = STANDING_BLOCKED;
    else if ((stays || status == 0) && !change->new_mode)
        *standing = STANDING_DONE;
    return stays ? 0 : status;
}

/* Times are as if the run had just ended, so that what was built since counts as older. */
static struct timespec time_for(const struct application *self, const struct kept_change *change)
{
    const struct manifest *manifest = &self->review->manifest;
    time_t second = change->modified.tv_sec;
    if (second < manifest->started_ns / NS_PER_SECOND - 1 ||
        second > manifest->ended_ns / NS_PER_SECOND)
        return change->modified;
    int64_t moved = nanoseconds(change->modified) + self->delay_ns;
    return (struct timespec){moved / NS_PER_SECOND, moved % NS_PER_SECOND};
}

static int by_inode(const void *left, const void *right)
{
    int64_t a = ((const struct kept_change *)left)->inode;
    int64_t b = ((const struct kept_change *)right)->inode;
    return (a > b) - (a < b);
}

/* The newest name is the one to link to, in case an older file can take no more links. */
static int remember_twin(struct application *self, const struct kept_change *change)
{
    const struct kept_change **twin =
        change->inode ? tsearch(change, &self->linked, by_inode) : NULL;
    if (twin)
        *twin = change;
    return change->inode && !twin ? -ENOMEM : 0;
}

static int link_to_twin(struct application *self, const struct kept_change *change, int parent)
{
    const struct kept_change **twin = change->inode ? tfind(change, &self->linked, by_inode) : NULL;
    if (!twin)
        return -ENOENT;
    char folder[PATH_MAX];
    path_join(folder, "", (*twin)->path);
    path_drop_last(folder);
    auto_close int from = open_beneath(self->review->roots[(*twin)->root], folder, O_PATH);
    return from < 0 ? from
                    : or_errno(linkat(from, path_last((*twin)->path), parent, self->draft, 0));
}

static int draft_file(struct application *self, const struct kept_change *change, int parent,
                      const struct stat *old)
{
    if (link_to_twin(self, change, parent) == 0)
        return 0;
    auto_close int file =
        openat(parent, self->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int status = file < 0 ? negative_errno() : content_write(self->review->data, change, file);
    if (status < 0)
        return status;
    /* An edit in place would have kept the owner and the group, as far as we may do the same. */
    if (S_ISREG(old->st_mode) && fchown(file, old->st_uid, old->st_gid) < 0 &&
        fchown(file, (uid_t)-1, old->st_gid) < 0 && errno != EPERM && errno != EINVAL)
        return negative_errno();
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, time_for(self, change)};
    if (fchmod(file, change->new_mode & ACCESSPERMS) < 0 || futimens(file, times) < 0)
        return negative_errno();
    return or_errno(close(move_fd(&file))); /* A network file system may report a full disk here. */
}

static int replace(struct application *self, const struct kept_change *change, int parent,
                   const struct stat *old)
{
    if (self->review->resuming)
        unlinkat(parent, self->draft, 0);
    int status = S_ISLNK(change->new_mode)
                     ? or_errno(symlinkat(change->target, parent, self->draft))
                     : draft_file(self, change, parent, old);
    if (status == 0)
        status = or_errno(renameat(parent, self->draft, parent, path_last(change->path)));
    if (status < 0) {
        unlinkat(parent, self->draft, 0);
        return status;
    }
    return remember_twin(self, change);
}

/* With --force, a folder that the user has deleted comes back. A link or file in its place stays.
 */
static int find_or_make_parent(struct application *self, const struct kept_change *change)
{
    int parent = review_parent(self->review, change);
    if (parent != -ENOENT || !self->force)
        return parent;
    auto_close int made =
        make_folders(self->review->roots[change->root], self->review->parent.path, 0777);
    return made < 0 ? made : review_parent(self->review, change);
}

static int add_new(struct application *self, size_t index)
{
    const struct kept_change *change = &self->review->manifest.changes[index];
    enum standing *standing = &self->review->assessments[index].standing;
    if (*standing != STANDING_PENDING)
        return self->review->resuming ? remember_twin(self, change) : 0;
    int parent = find_or_make_parent(self, change);
    if (parent == -ENOENT || parent == -ENOTDIR || parent == -ELOOP) {
        *standing = STANDING_BLOCKED;
        return 0;
    }
    struct stat now;
    int status = parent < 0 ? parent : review_look(self->review, change, &now);
    if (status < 0 || !may_touch(self, index, &now))
        return status;
    if (!S_ISDIR(change->new_mode))
        status = replace(self, change, parent, &now);
    else if (!S_ISDIR(now.st_mode))
        status = or_errno(mkdirat(parent, path_last(change->path), S_IRWXU));
    if (status == 0)
        *standing = STANDING_DONE;
    return status;
}

/* A folder on the way to a change is opened and closed, even if its own change is left for later.
 */
static bool takes_part(const struct assessment *assessment, pass *step)
{
    if (assessment->leads_on && (step == open_folder || step == close_folder))
        return !assessment->selected || assessment->standing != STANDING_CONFLICT;
    return assessment->selected &&
           (assessment->standing == STANDING_PENDING || assessment->standing == STANDING_DONE);
}

/* In the manifest's order a folder comes before what is in it. */
static int run_pass(struct application *self, pass *step, bool deepest_first, struct error *error)
{
    struct review *review = self->review;
    review_forget_parent(review);
    for (size_t n = 0; n < review->manifest.count; n++) {
        size_t index = deepest_first ? review->manifest.count - 1 - n : n;
        int status = takes_part(&review->assessments[index], step) ? step(self, index) : 0;
        if (status < 0)
            return fail(error, -status, "cannot change %s", review->manifest.changes[index].path);
    }
    return 0;
}

/* A read-only folder stays on record for as long as a change in it does. */
static void keep_parents(const struct manifest *manifest, size_t index, bool *stays)
{
    char path[PATH_MAX];
    path_join(path, "", manifest->changes[index].path);
    for (path_drop_last(path); path[0]; path_drop_last(path)) {
        ssize_t found = manifest_find(manifest, manifest->changes[index].root, path);
        if (found >= 0 && S_ISDIR(manifest->changes[found].new_mode) &&
            (manifest->changes[found].new_mode & S_IRWXU) != S_IRWXU)
            stays[found] = true;
    }
}

static int shrink_set(struct review *review, struct error *error)
{
    const struct manifest *manifest = &review->manifest;
    auto_free bool *stays = calloc(manifest->count + 1, sizeof *stays);
    if (!stays)
        return out_of_memory(error);
    bool any_stays = false;
    bool any_unasked = false;
    for (size_t i = 0; i < manifest->count; i++) {
        const struct assessment *assessment = &review->assessments[i];
        if (assessment->asked_for && assessment->standing == STANDING_DONE)
            continue;
        stays[i] = true;
        any_unasked |= !assessment->asked_for;
        any_stays |= !manifest->changes[i].implied;
        keep_parents(manifest, i, stays);
    }
    if (!any_stays)
        return catalog_remove(review->state, review->entry, error);
    int status = manifest_rewrite(manifest, review->folder, stays);
    /* What an apply before this one left half made may be among the changes that stay. */
    if (status == 0 && !(review->resuming && any_unasked))
        status = or_errno(unlinkat(review->folder, APPLYING_MARK, 0));
    return status < 0 ? fail(error, -status, "cannot update %s", review->entry->id) : 0;
}

static void keep_nothing(void *item)
{
    (void)item;
}

int review_apply(struct review *review, bool force, struct error *error)
{
    auto_free bool *keeps_mode = calloc(review->manifest.count + 1, sizeof *keeps_mode);
    if (!keeps_mode)
        return out_of_memory(error);
    struct application self = {.review = review, .force = force, .keeps_mode = keeps_mode};
    snprintf(self.draft, sizeof self.draft, ".holdfast-%s.tmp", review->entry->id);
    int64_t delay_ns = wall_clock_ns() - review->manifest.ended_ns;
    self.delay_ns = delay_ns > 0 ? delay_ns : 0;
    for (size_t i = 0; force && i < review->manifest.count; i++)
        if (review->assessments[i].selected && review->assessments[i].standing == STANDING_CONFLICT)
            review->assessments[i].standing = STANDING_PENDING;

    int status = review->resuming ? 0 : create_file(review->folder, APPLYING_MARK, "", 0, 0600);
    if (status < 0)
        return fail(error, -status, "cannot update %s", review->entry->id);
    if (run_pass(&self, open_folder, false, error) < 0 ||
        run_pass(&self, remove_old, true, error) < 0 ||
        run_pass(&self, add_new, false, error) < 0 ||
        run_pass(&self, close_folder, true, error) < 0)
        status = -error->code;
    tdestroy(self.linked, keep_nothing);
    return status < 0 ? status : shrink_set(review, error);
}
