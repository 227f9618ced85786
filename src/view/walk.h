/* Follows a path as the sandbox would when it starts, through the plan and the host's files. */
#pragma once

#include "view/view.h"

struct sighting {
    /* 0, or why the walk ended early: ENOENT, ENOTDIR, ELOOP, EACCES or ENAMETOOLONG. */
    int obstacle;
    char reached[PATH_MAX]; /* the last entry that is there, without links */
    char path[PATH_MAX];    /* the same if that is all; else with the rest, as it was written */
    bool lacks_only_last;   /* its folder is `reached` */
    bool is_cut;            /* `path` is missing, and a `..` came after it */
    char host[PATH_MAX];    /* where `reached` is on the host, or "" if it is the sandbox's own */
    struct stat info;       /* of `reached`; of the sandbox's own, just the mode */
    const struct mount *mount; /* that shows `reached` */
    bool is_guarded;           /* by a read-only mount on top of that */
    bool is_hidden;            /* what was not found, or what a mask stands for */
    bool took_written_link;    /* one in a folder that commands write on the host */
    bool took_project_link;    /* one in a copy-on-write folder, which `apply` may have put there */
};

/* Without mounts, /tmp and the home are the host's and closed, whatever the plan has there. */
static inline bool sighting_is_writable(const struct sighting *sighting)
{
    enum mount_kind kind = sighting->mount->kind;
    return kind == MOUNT_WRITE || kind == MOUNT_LAYER ||
           (kind == MOUNT_PRIVATE && !sighting->host[0]);
}

/* Could an earlier command have chosen what is found, with nobody's review? */
static inline bool sighting_may_be_planted(const struct sighting *sighting)
{
    return sighting->took_written_link || sighting->mount->kind == MOUNT_WRITE;
}

/* A relative path starts where the command does. */
void view_walk(const struct view *view, const char *path, struct sighting *sighting);

/* Do the owner and mode of what was reached let the command R_OK, W_OK or X_OK it? */
bool sighting_permits(const struct view *view, const struct sighting *sighting, int rights);

/*
 * Finds the next program of this name on the command's PATH. *rest starts as NULL, and `path` gets
 * the way to it in PATH_MAX bytes.
 */
bool view_next_on_path(const struct view *view, const char *name, const char **rest, char *path,
                       struct sighting *sighting);

/* The value of one of the command's variables, or "". */
const char *view_variable(const struct view *view, const char *name);
