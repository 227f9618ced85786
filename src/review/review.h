/* A kept set, opened beside the folders that it would change. `diff` and `apply` work on this. */
#pragma once

#include <limits.h>

#include "workspace/catalog.h"
#include "workspace/manifest.h"

/* Why a change is applied only when it is named. */
enum hold {
    HOLD_NONE,
    HOLD_RUNS_LATER,
    HOLD_STEERS, /* the policy or result file */
    HOLD_HIDDEN,
};

/* How a change stands to what the host has now. */
enum standing {
    STANDING_PENDING,
    STANDING_DONE,
    STANDING_CONFLICT, /* the user has changed the same thing */
    STANDING_BLOCKED,  /* it cannot be made without harm to something that stays */
};

/* What is known of one change beyond the manifest. */
struct assessment {
    enum hold hold;
    size_t hold_length; /* naming this much of the path, or more, releases it */
    bool in_git;
    size_t git_length; /* of the part of the path that is the git folder */
    bool asked_for;    /* it is among the paths that were named, or none were */
    bool selected;     /* and is not held back */
    bool leads_on;     /* a folder with a selected change in it */
    enum standing standing;
};

struct review {
    const struct caller *caller;
    const struct state *state;
    const struct catalog_entry *entry;
    int folder; /* the set's own, locked */
    int data;
    struct manifest manifest;
    int roots[MANIFEST_ROOTS_MAX];
    struct assessment *assessments; /* one for each change */
    off_t hole_bytes_read;          /* Holes cost a command nothing, and a diff as much as data. */
    bool resuming;                  /* an earlier apply was cut short */
    struct {                        /* changes come folder by folder */
        int fd;
        size_t root;
        char path[PATH_MAX];
    } parent;
};

#define APPLYING_MARK "applying"

/* Opens the set and marks what is held back. Call review_close either way. */
int review_open(struct review *review, const struct caller *caller, const struct state *state,
                const struct catalog_entry *entry, bool for_change, struct error *error);

/* Selects the changes at or below these clean, absolute paths; with none, all that is not held. */
int review_select(struct review *review, const struct strings *paths, struct error *error);

/* Gives each change that was asked for its standing. */
int review_examine(struct review *review, struct error *error);

/* Is the entry still as the command saw it? `now` has a mode of 0 if it is absent. */
bool review_is_untouched(const struct review *review, const struct kept_change *change,
                         const struct stat *now);

/* The folder that holds the change's path, reached through no link. It stays the review's. */
int review_parent(struct review *review, const struct kept_change *change);

/* Drops that folder, after something may have removed or replaced it. */
void review_forget_parent(struct review *review);

/* What the host has at the change's path; a mode of 0 if nothing, also for want of a parent. */
int review_look(struct review *review, const struct kept_change *change, struct stat *now);

/* The path as people know it: from the project, or absolute if it lies outside. */
void review_name(const struct review *review, const struct kept_change *change, size_t length,
                 char *name);

/* "runs_later", "steers_holdfast", "hidden", or NULL. */
const char *hold_name(enum hold hold);
/* Completes "held back because ...". */
const char *hold_reason(enum hold hold);

void review_close(struct review *review);
