/*
 * Puts a tree that a sandbox wrote into a host folder. The files are kept as a set of changes and
 * then applied, so the same rules hold as for `apply`, and what may not go yet waits in the store.
 */
#pragma once

#include "sandbox/result.h"
#include "workspace/changes.h"
#include "workspace/state.h"

struct delivery {
    const struct caller *caller;
    const struct state *state;
    int lease;      /* scratch space */
    const char *id; /* of the set */
    int64_t started_ns;
    struct layer layer;            /* with `root`, `upper`, `hidden` and `covered` */
    const char *source;            /* what people know the tree as */
    const char *named;             /* a path in it that the user asked for by name, or NULL */
    const struct strings *guarded; /* host files that steer holdfast */
    bool overwrite;
};

/* Fills in the result's outputs, and adds notices. Returns how many files had to wait. */
int delivery_make(struct delivery *delivery, struct result *result, struct error *error);
