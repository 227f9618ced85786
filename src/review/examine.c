/* How each change stands to what the host has now. */
#include <string.h>

#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "review/content.h"
#include "review/review.h"

static bool is_already_there(struct review *review, const struct kept_change *change,
                             const struct stat *now)
{
    if (stamp_of(now).mode != change->new_mode)
        return false;
    if (!S_ISLNK(now->st_mode) && !S_ISREG(now->st_mode))
        return true;
    int parent = review_parent(review, change);
    char target[PATH_MAX];
    if (S_ISLNK(now->st_mode))
        return read_link(parent, path_last(change->path), target) == 0 &&
               strcmp(target, change->target) == 0;
    if (now->st_size != change->size)
        return false;
    auto_close int file = open_beneath(parent, path_last(change->path), O_RDONLY | O_NONBLOCK);
    return file >= 0 && content_equals(review->data, change, file);
}

bool review_is_untouched(const struct review *review, const struct kept_change *change,
                         const struct stat *now)
{
    const struct stamp *base = &change->base;
    struct stamp stamp = stamp_of(now);
    if (S_ISDIR(stamp.mode))
        return (stamp.mode == base->mode && !change->raced) ||
               (S_ISDIR(change->new_mode) && !S_ISDIR(change->old_mode)) ||
               (review->resuming && S_ISDIR(base->mode));
    if (stamp.mode == 0) /* Between a file and a folder there is a moment with neither. */
        return (base->mode == 0 && !change->raced) ||
               (review->resuming && S_ISDIR(base->mode) != S_ISDIR(change->new_mode));
    /* What an earlier apply left unreadable cannot be compared, and is simply written again. */
    if (review->resuming && stamp.mode == change->new_mode && !(stamp.mode & S_IRUSR))
        return true;
    return !change->raced && stamp.mode == base->mode && stamp.size == base->size &&
           stamp.modified_ns == base->modified_ns &&
           (stamp.changed_ns == base->changed_ns || base->has_other_names) &&
           (change->agreed || base->changed_ns <= review->manifest.started_ns);
}

/* Does a folder that is to go hold anything that the set does not delete? */
static enum standing examine_doomed_folder(struct review *review, const struct kept_change *change)
{
    auto_close int folder =
        open_beneath(review_parent(review, change), path_last(change->path), LIST_FOLDER);
    struct listing listing = {.fd = folder};
    enum standing standing = STANDING_PENDING;
    for (const struct dirent64 *entry; folder >= 0 && (entry = listing_next(&listing));) {
        char path[PATH_MAX];
        if (path_join(path, change->path, entry->d_name) < 0 ||
            manifest_find(&review->manifest, change->root, path) >= 0)
            continue;
        /* Such an entry is never deleted, so even --force cannot put a file in the folder's place.
         */
        if (change->new_mode)
            return STANDING_BLOCKED;
        standing = STANDING_CONFLICT;
    }
    return standing;
}

/* The folder above is missing. That is fine if the set itself is about to make it. */
static enum standing examine_orphan(const struct review *review, const struct kept_change *change)
{
    if (change->new_mode == 0)
        return STANDING_DONE;
    char path[PATH_MAX];
    path_join(path, "", change->path);
    path_drop_last(path);
    ssize_t found = manifest_find(&review->manifest, change->root, path);
    bool is_made = found >= 0 && S_ISDIR(review->manifest.changes[found].new_mode) &&
                   !review->manifest.changes[found].raced;
    return is_made && change->base.mode == 0 ? STANDING_PENDING : STANDING_CONFLICT;
}

static int examine(struct review *review, const struct kept_change *change, enum standing *standing)
{
    struct stat now;
    int status = review_look(review, change, &now);
    /* Apply opens a closed folder that the set changes, and looks again before it touches a file.
     */
    if (status < 0)
        return status == -EACCES ? 0 : status;
    if (review_parent(review, change) < 0)
        *standing = examine_orphan(review, change);
    else if (is_already_there(review, change, &now))
        *standing = STANDING_DONE;
    else if (!review_is_untouched(review, change, &now))
        *standing = STANDING_CONFLICT;
    else if (S_ISDIR(now.st_mode) && !S_ISDIR(change->new_mode))
        *standing = examine_doomed_folder(review, change);
    return 0;
}

/* Even `git status` rewrites the index. If the command did no more, the user's own index stays. */
static void excuse_lone_index(struct review *review)
{
    struct assessment *index = NULL;
    for (size_t i = 0; i < review->manifest.count; i++) {
        struct assessment *assessment = &review->assessments[i];
        const struct kept_change *change = &review->manifest.changes[i];
        if (!assessment->in_git || assessment->hold || change->implied)
            continue;
        if (index || strcmp(path_last(change->path), "index") != 0)
            return;
        index = assessment;
    }
    if (index && index->standing == STANDING_CONFLICT)
        index->standing = STANDING_DONE;
}

int review_examine(struct review *review, struct error *error)
{
    for (size_t i = 0; i < review->manifest.count; i++) {
        struct assessment *assessment = &review->assessments[i];
        const struct kept_change *change = &review->manifest.changes[i];
        if (!assessment->asked_for || assessment->standing == STANDING_BLOCKED)
            continue;
        int status = examine(review, change, &assessment->standing);
        if (status < 0)
            return fail(error, -status, "cannot look at %s", change->path);
    }
    excuse_lone_index(review);
    return 0;
}
