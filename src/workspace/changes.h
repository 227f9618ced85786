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
    int64_t started_ns;                /* when the run began */
    bool is_stacked;                   /* `upper` was merged from several */
    bool files_only;                   /* a plain folder, whose links do not count either */
    struct strings hidden;             /* sorted paths that the command could not see */
    struct strings covered;            /* sorted paths where it saw another mount */
};

/* Enough of an entry to tell later whether someone has changed it. A mode of 0: it is absent. */
struct stamp {
    mode_t mode;
    bool has_other_names; /* Their fate moves its change time too. */
    int64_t size;
    int64_t modified_ns;
    int64_t changed_ns;
};

struct change {
    const struct layer *layer;
    char *path;      /* below the layer's root */
    mode_t old_mode; /* type and permissions; 0 if the entry was added */
    mode_t new_mode; /* 0 if it was deleted */
    bool implied;    /* a folder that is listed only for the sake of the changes in it */
    bool raced;      /* during the run, the host's entry was deleted or moved here */
    bool agreed; /* the host's entry has changed since the start, and the sandbox built on that */
    struct stamp base; /* what the host has there now, hidden or not */
};

struct stamp stamp_of(const struct stat *info);

struct changes {
    struct change *items;
    size_t count;
    size_t too_deep;  /* folders that were passed over */
    size_t not_plain; /* entries of a files_only layer that were */
};

/* Adds the layer's changes in the order of their paths. Only files, folders and links count. */
int changes_collect(struct changes *changes, const struct layer *layer, struct error *error);

/* Adds those of these absolute paths that lie in the layer to what is hidden there. */
int layer_add_hidden(struct layer *layer, const struct strings *paths);

/* "added", "modified" or "deleted". */
const char *change_kind(mode_t old_mode, mode_t new_mode);

void changes_free(struct changes *changes);
