/* Which changes the user's paths mean, and what those need or cannot have. */
#include <string.h>

#include "base/path.h"
#include "review/review.h"

/* How much of the change's path `named` spells out; -1 if it does not cover the change. */
static ssize_t named_length(const char *root, const char *path, const char *named)
{
    if (path_within(root, named))
        return 0;
    const char *rest = path_below(named, root);
    return rest && path_within(path, rest) ? (ssize_t)strlen(rest) : -1;
}

static int select_named(struct review *review, const char *named, struct error *error)
{
    const struct manifest *manifest = &review->manifest;
    bool found = false;
    for (size_t i = 0; i < manifest->count; i++) {
        const struct kept_change *change = &manifest->changes[i];
        struct assessment *assessment = &review->assessments[i];
        ssize_t length = named_length(manifest->roots[change->root].path, change->path, named);
        if (length < 0)
            continue;
        found = assessment->asked_for = true;
        assessment->selected |= (size_t)length >= assessment->hold_length;
    }
    return found ? 0 : refuse(error, "%s has no change to %s", review->entry->id, named);
}

static bool removes_folder(const struct kept_change *change)
{
    return S_ISDIR(change->old_mode) && !S_ISDIR(change->new_mode);
}

/* Looks at each change to a folder above this one. */
static void settle_with_parents(struct review *review, size_t index)
{
    const struct kept_change *change = &review->manifest.changes[index];
    struct assessment *own = &review->assessments[index];
    char path[PATH_MAX];
    path_join(path, "", change->path);
    for (path_drop_last(path); path[0]; path_drop_last(path)) {
        ssize_t found = manifest_find(&review->manifest, change->root, path);
        if (found < 0)
            continue;
        const struct kept_change *parent = &review->manifest.changes[found];
        struct assessment *above = &review->assessments[found];
        bool is_needed =
            S_ISDIR(parent->new_mode) && (parent->implied || !S_ISDIR(parent->old_mode));
        above->leads_on |= own->selected;
        if (!own->selected && removes_folder(parent))
            above->standing = STANDING_BLOCKED;
        else if (own->selected && is_needed && !above->selected &&
                 (above->hold == HOLD_HIDDEN ||
                  (above->hold && parent->old_mode && !S_ISDIR(parent->old_mode))))
            own->standing = STANDING_BLOCKED;
        else if (own->selected && is_needed)
            above->asked_for = above->selected = true;
    }
}

int review_select(struct review *review, const struct strings *paths, struct error *error)
{
    int status =
        paths->count == 0 && review->manifest.count > 0 ? select_named(review, "/", error) : 0;
    for (size_t i = 0; status == 0 && i < paths->count; i++)
        status = select_named(review, paths->items[i], error);
    /* Deepest first: a folder that is listed only for its content goes with the last of that. */
    for (size_t i = review->manifest.count; status == 0 && i-- > 0;) {
        struct assessment *own = &review->assessments[i];
        if (review->manifest.changes[i].implied && !review->manifest.changes[i].new_mode &&
            own->leads_on && own->standing != STANDING_BLOCKED)
            own->asked_for = own->selected = true;
        settle_with_parents(review, i);
    }
    return status;
}
