#include "jail/patches.h"

#include <fcntl.h>
#include <string.h>

#include "base/io.h"
#include "base/path.h"

static mode_t folder_mode(const struct mount *mount, const char *path)
{
    struct stat twin;
    if (mount->source.path && fstatat(mount->source.fd, path, &twin, AT_SYMLINK_NOFOLLOW) == 0)
        return twin.st_mode & ALLPERMS;
    return 0755;
}

/* Plain paths are safe here: the plan has seen to it that no link lies on the way to a patch. */
static int make_folder(const struct mount *mount, int top, const char *path)
{
    mode_t mode = folder_mode(mount, path);
    if (mkdirat(top, path, mode) < 0)
        return errno == EEXIST ? 0 : negative_errno();
    return mode & S_ISGID ? or_errno(fchmodat(top, path, mode, 0)) : 0;
}

static int make_parents(const struct mount *mount, int top, const char *path)
{
    int status = 0;
    for (const char *slash = path; status == 0 && (slash = strchr(slash + 1, '/'));) {
        char parent[PATH_MAX];
        status = path_format(parent, "%.*s", (int)(slash - path), path);
        if (status == 0)
            status = make_folder(mount, top, parent);
    }
    return status;
}

static int write_patch(const struct mount *mount, int top, const struct patch *patch)
{
    switch (patch->kind) {
    case PATCH_FOLDER:
        return make_folder(mount, top, patch->path);
    case PATCH_FILE:
        return patch->text_size ? create_file(top, patch->path, patch->text, patch->text_size, 0644)
                                : or_errno(mknodat(top, patch->path, S_IFREG | 0644, 0));
    case PATCH_LINK:
        return or_errno(symlinkat(patch->text, top, patch->path));
    case PATCH_WHITEOUT: /* A copy has simply been made without it. */
        return mount->kind == MOUNT_COPY ? 0 : or_errno(mknodat(top, patch->path, S_IFCHR, 0));
    }
    return -EINVAL;
}

int patches_write(const struct mount *mount, int folder)
{
    for (size_t i = 0; i < mount->patch_count; i++) {
        const struct patch *patch = &mount->patches[i];
        int status = write_patch(mount, folder, patch);
        if (status == -ENOENT && (status = make_parents(mount, folder, patch->path)) == 0)
            status = write_patch(mount, folder, patch);
        if (status < 0)
            return status;
    }
    return 0;
}
