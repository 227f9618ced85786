/* The input is a manifest. Whatever is accepted must be safe for `apply` to act on. */
#include "fuzz.h"

#include <limits.h>
#include <sys/stat.h>

#include "workspace/manifest.h"

static void check_path(const char *path)
{
    auto_buffer struct buffer framed = {0};
    buffer_printf(&framed, "/%s/", path);
    assert(strlen(path) < PATH_MAX);
    assert(!strstr(framed.data, "//") && !strstr(framed.data, "/./") &&
           !strstr(framed.data, "/../"));
}

static void check_content(const struct kept_change *change)
{
    mode_t mode = change->new_mode;
    assert(mode == 0 || S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode));
    assert(!(mode & (S_ISUID | S_ISGID | S_ISVTX)));
    assert(S_ISLNK(mode) == (change->target != NULL));
    off_t end = 0;
    for (size_t i = 0; i < change->extent_count; i++) {
        const struct extent *extent = &change->extents[i];
        assert(extent->start >= end && extent->length > 0);
        assert(extent->stored_at >= 0 && extent->stored_at + extent->length > 0);
        end = extent->start + extent->length;
    }
    assert(end <= change->size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct manifest manifest = {0};
    struct error error;
    buffer_append(&manifest.text, data, size);
    bool accepted = manifest_parse(&manifest, false, &error) == 0;
    for (size_t i = 0; accepted && i < manifest.count; i++) {
        const struct kept_change *change = &manifest.changes[i];
        assert(change->root < manifest.root_count && manifest.roots[change->root].path[0] == '/');
        assert(manifest_find(&manifest, change->root, change->path) == (ssize_t)i);
        check_path(change->path);
        check_content(change);
    }
    manifest_free(&manifest);
    return 0;
}
