#include "jail/patches.h"

#include <string.h>

#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"

static mode_t folder_mode(const struct mount *mount, const char *path)
{
    struct stat twin;
    if (mount->source.path && fstatat(mount->source.fd, path, &twin, AT_SYMLINK_NOFOLLOW) == 0)
        return twin.st_mode & ALLPERMS;
    return 0755;
}

/* Opens a folder below `top`, making what is missing of it. */
static int open_or_make(const struct mount *mount, int top, char *path)
{
    int fd = open_beneath(top, path, O_PATH | O_DIRECTORY);
    if (fd != -ENOENT || !path[0])
        return fd;
    char *slash = strrchr(path, '/');
    char none[] = "";
    if (slash)
        *slash = '\0';
    auto_close int parent = open_or_make(mount, top, slash ? path : none);
    if (slash)
        *slash = '/';
    if (parent < 0)
        return parent;
    mode_t mode = folder_mode(mount, path);
    if (mkdirat(parent, path_last(path), mode) < 0 ||
        ((mode & S_ISGID) && fchmodat(parent, path_last(path), mode, 0) < 0))
        return negative_errno();
    return open_beneath(parent, path_last(path), O_PATH | O_DIRECTORY);
}

static int write_patch(const struct mount *mount, int top, const struct patch *patch)
{
    char path[PATH_MAX];
    if (patch->kind == PATCH_WHITEOUT && mount->kind == MOUNT_COPY)
        return 0; /* It was left out of the copy. */
    if (path_join(path, "", patch->path) < 0)
        return -ENAMETOOLONG;
    if (patch->kind != PATCH_FOLDER)
        path_drop_last(path);
    auto_close int folder = open_or_make(mount, top, path);
    if (folder < 0)
        return folder;
    const char *name = path_last(patch->path);
    switch (patch->kind) {
    case PATCH_FILE:
        return create_file(folder, name, patch->text, 0644);
    case PATCH_LINK:
        return or_errno(symlinkat(patch->text, folder, name));
    case PATCH_WHITEOUT:
        return or_errno(mknodat(folder, name, S_IFCHR, 0));
    case PATCH_FOLDER:
        break;
    }
    return 0;
}

int patches_write(const struct mount *mount, int folder)
{
    for (size_t i = 0; i < mount->patch_count; i++) {
        int status = write_patch(mount, folder, &mount->patches[i]);
        if (status < 0)
            return status;
    }
    return 0;
}
