/* What a command changed in a copy-on-write folder. The sandbox must have ended. */
#pragma once

#include <sys/types.h>

#include "workspace/copy.h"

/* One host folder and what the command made of it. */
struct layer {
    const char *root;                  /* the host folder */
    int lower;                         /* the same, open */
    int upper;                         /* an overlay's upper folder, or a whole copy */
    const struct inventory *inventory; /* of a whole copy; NULL for an overlay */
    struct strings hidden;             /* sorted paths that the command could not see */
    struct strings covered;            /* sorted paths where it saw another mount */
};

struct change {
    const struct layer *layer;
    char *path;      /* below the layer's root */
    mode_t old_mode; /* type and permissions; 0 if the entry was added */
    mode_t new_mode; /* 0 if it was deleted */
    bool implied;    /* a folder that came or went with the changes in it */
};

struct changes {
    struct change *items;
    size_t count;
    size_t too_deep; /* folders that were passed over */
};

/* Adds the layer's changes in the order of their paths. Only files, folders and links count. */
int changes_collect(struct changes *changes, const struct layer *layer, struct error *error);

/* "added", "modified" or "deleted". */
const char *change_kind(const struct change *change);

/* How many are not implied. */
size_t changes_count_listed(const struct changes *changes);

void changes_free(struct changes *changes);
