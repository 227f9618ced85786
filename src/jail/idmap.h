/* Lets a root caller's command, which is not root, use the files that were granted to it. */
#pragma once

#include "host/caller.h"
#include "jail/plan.h"

/* The process whose user namespace holds the map. Zero is none. */
struct idmap {
    pid_t helper;
    char *stack;
};

/*
 * Gives each `as_caller` mount a detached tree in which its owner's files appear as the command's.
 * Where the kernel or the file system cannot do that, the source is left as it was, not detached.
 */
void idmap_sources(struct idmap *idmap, struct plan *plan, const struct caller *caller);

/* Reaps the helper. This is a step of its own so that start-up need not wait for it. */
void idmap_finish(struct idmap *idmap);

/* The owner on disk whose files are the command's own in this mount. */
struct identity idmap_owner(const struct mount *mount, const struct caller *caller);
