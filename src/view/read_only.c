/* Read-only folders. Being read-only does not stop connect(), so sockets need more than that. */
#include <string.h>

#include "base/io.h"
#include "base/tree.h"
#include "view/parts.h"

/* The last resort where there is no overlay: hide each socket and FIFO that is there now. */
static int hide_sockets(struct view *view, struct buffer *path, int folder, int depth)
{
    if (depth > TREE_DEPTH_MAX)
        return -ELOOP;
    size_t length = path->length;
    struct listing listing = {.fd = folder};
    for (const struct dirent64 *entry; (entry = listing_next(&listing));) {
        if (entry->d_type == DT_REG || entry->d_type == DT_LNK)
            continue;
        buffer_printf(path, "/%s", entry->d_name);
        if (path->failed)
            return -ENOMEM;
        auto_close int inner =
            entry->d_type == DT_DIR ? open_beneath(folder, entry->d_name, LIST_FOLDER) : -1;
        /* A folder that cannot be listed is hidden too, as it may still be searchable. */
        int status = inner >= 0 ? hide_sockets(view, path, inner, depth + 1)
                                : strings_add(&view->hidden, path->data);
        if (status < 0)
            return status;
        buffer_truncate(path, length);
    }
    return listing.status;
}

static int scan_for_sockets(struct view *view, const char *path, struct showing how)
{
    auto_buffer struct buffer scanned = {0};
    buffer_append_text(&scanned, path);
    auto_close int folder = open_exact(path, LIST_FOLDER);
    int status = folder < 0 ? folder : hide_sockets(view, &scanned, folder, 0);
    if (status < 0)
        return fail(view->error, -status, "cannot look for sockets in %s", buffer_text(&scanned));
    if (!how.requested)
        return 0;
    return view_notice(view,
                       "%s cannot be overlaid here. Its sockets were hidden, but one made during "
                       "the run would have been in reach.",
                       path);
}

static int add_piece(struct view *view, int folder, const struct dirent64 *entry, const char *path,
                     const char *inside, struct showing how)
{
    char target[PATH_MAX];
    char piece[PATH_MAX];
    char place[PATH_MAX];
    if (path_join(piece, path, entry->d_name) < 0 || path_join(place, inside, entry->d_name) < 0)
        return fail(view->error, ENAMETOOLONG, "cannot show %s", path);
    /* What the sandbox already has at that place stays on top, as it would over one mount. */
    if (is_kernel_path(piece) || strcmp(plan_find(&view->plan, place)->inside, place) == 0)
        return 0;
    if (entry->d_type == DT_LNK && read_link(folder, entry->d_name, target) == 0)
        return view_add(view, MOUNT_LINK, place, target) ? 0 : view_failure(view);
    bool usable =
        entry->d_type == DT_REG ||
        (entry->d_type == DT_DIR && faccessat(folder, entry->d_name, R_OK | X_OK, 0) == 0);
    return usable ? view_add_read_only(view, piece, place, how) : 0;
}

/* An overlay cannot span mounts, so a folder with mounts below it is put together from its entries.
 */
static int add_in_pieces(struct view *view, const char *path, const char *inside,
                         struct showing how)
{
    auto_close int folder = open_exact(path, LIST_FOLDER);
    if (folder < 0)
        return fail(view->error, -folder, "cannot open %s", path);
    struct mount *frame = view_add(view, MOUNT_EMPTY, inside, NULL);
    if (!frame)
        return view_failure(view);
    frame->requested = how.requested;
    how.is_piece = true;
    struct listing listing = {.fd = folder};
    for (const struct dirent64 *entry; (entry = listing_next(&listing));)
        if (add_piece(view, folder, entry, path, inside, how) < 0)
            return view_failure(view);
    return listing.status < 0 ? fail(view->error, -listing.status, "cannot list %s", path) : 0;
}

int view_add_read_only(struct view *view, const char *path, const char *inside, struct showing how)
{
    if (!view->plan.is_flat && host_mounts_below(view->request.mounts, path))
        return add_in_pieces(view, path, inside, how);
    struct mount *mount = view_add_host(view, MOUNT_BIND, path, inside);
    if (!mount)
        return view_failure(view);
    mount->requested = how.requested && !how.is_piece;
    mount->as_caller = how.as_caller;
    if (!mount->is_folder || view->plan.is_flat) /* There init judges each connection. */
        return 0;
    if (!view_may_overlay(view, path))
        return scan_for_sockets(view, path, how);
    mount->kind = MOUNT_SHIELD;
    return 0;
}
