/* The host's mounts, as /proc/self/mountinfo lists them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* The strings point into the table's text. */
struct host_mount {
    const char *root; /* the part of the file system that is mounted */
    const char *point;
    const char *type;
    const char *options; /* the file system's own */
};

struct host_mounts {
    struct buffer text;
    struct host_mount *items;
    size_t count;
};

int host_mounts_read(struct host_mounts *mounts, struct error *error);

/* Splits `mounts->text` in place. Returns 0, -EINVAL or -ENOMEM. */
int host_mounts_parse(struct host_mounts *mounts);

/* Is anything mounted strictly below `folder`? */
bool host_mounts_below(const struct host_mounts *mounts, const char *folder);

void host_mounts_free(struct host_mounts *mounts);
