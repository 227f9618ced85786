/* Builds the sandbox's root from a plan. Runs in init, in its own mount namespace. */
#pragma once

#include "base/error.h"
#include "jail/plan.h"

struct root {
    struct plan *plan;
    int channel; /* to the supervisor */
    int stage;   /* a small tmpfs for mount points and patches, never writable from inside */
    int scratch; /* all that the command can write, but for write grants */
    int top;     /* the new root */
    int refused_overlay; /* after a failure, the mount that the kernel would not overlay, or -1 */
};

/* Opens every source. This comes before init gives up the caller's id, which can reach them. */
int root_open_sources(struct root *root, struct error *error);

/* Mounts everything and leaves the host's tree behind. Only `scratch` stays open. */
int root_enter(struct root *root, struct error *error);
