/* A folder for targets that work on files. In memory if possible, since each input makes some. */
#pragma once

#include "fuzz.h"

#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"

static char scratch_path[PATH_MAX];
static int scratch = -1;

static inline void scratch_remove(void)
{
    auto_close int parent = openat(scratch, "..", O_PATH | O_CLOEXEC);
    tree_remove(parent, path_last(scratch_path));
}

/* Returns an empty folder of this name, in the scratch folder. */
static inline int scratch_renew(const char *name)
{
    if (scratch < 0) {
        path_join(scratch_path, access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp",
                  "holdfast-fuzz.XXXXXX");
        assert(mkdtemp(scratch_path));
        scratch = open(scratch_path, LIST_FOLDER | O_CLOEXEC);
        atexit(scratch_remove);
    }
    assert(tree_remove(scratch, name) == 0 && mkdirat(scratch, name, 0700) == 0);
    return open_beneath(scratch, name, LIST_FOLDER);
}

static inline size_t count_entries(int parent, const char *name)
{
    auto_close int folder = open_beneath(parent, name, LIST_FOLDER);
    struct listing listing = {.fd = folder};
    size_t count = 0;
    while (listing_next(&listing))
        count++;
    return count;
}
