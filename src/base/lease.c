#include "base/lease.h"

#include <sys/file.h>

#include "base/text.h"
#include "base/tree.h"

enum {
    ATTEMPTS_MAX = 100
};

int lease_adopt(int parent, const char *name)
{
    auto_close int fd = open_beneath(parent, name, LIST_FOLDER);
    if (fd < 0)
        return fd;
    return flock(fd, LOCK_EX | LOCK_NB) < 0 ? negative_errno() : move_fd(&fd);
}

static bool still_named(int fd, int parent, const char *name)
{
    struct stat held;
    struct stat named;
    return fstat(fd, &held) == 0 && fstatat(parent, name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           held.st_ino == named.st_ino;
}

int lease_take(int parent, const char *name, unsigned mode)
{
    /* Between mkdir and flock, another run's sweep can take the folder for a leftover. */
    for (int attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
        if (mkdirat(parent, name, mode) < 0 && (errno != EEXIST || attempt == 0))
            return negative_errno();
        auto_close int fd = lease_adopt(parent, name);
        if (fd >= 0 && still_named(fd, parent, name))
            return move_fd(&fd);
        if (fd < 0 && fd != -ENOENT && fd != -EWOULDBLOCK)
            return fd;
        usleep(1000);
    }
    return -EBUSY;
}

void lease_sweep(int parent, const char *prefix, int (*remove)(int parent, const char *name))
{
    auto_close int fd = open_beneath(parent, "", LIST_FOLDER);
    struct listing listing = {.fd = fd};
    for (const struct dirent64 *entry; fd >= 0 && (entry = listing_next(&listing));) {
        if (entry->d_type != DT_DIR || !starts_with(entry->d_name, prefix))
            continue;
        auto_close int leftover = lease_adopt(parent, entry->d_name);
        if (leftover >= 0 && still_named(leftover, parent, entry->d_name))
            remove(parent, entry->d_name);
    }
}
