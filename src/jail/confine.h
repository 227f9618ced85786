/* The steps that turn a fresh child of the supervisor into the sandbox's init. */
#pragma once

#include "host/caller.h"
#include "jail/calls.h"
#include "jail/network.h"
#include "jail/outlets.h"
#include "jail/root.h"

struct confinement {
    int channel;
    const struct caller *caller;
    const struct network_policy *policy;
    bool use_landlock;
    struct network network;
    struct root root;
    struct calls calls;
};

/* On success nothing of the host is in reach, and only the channel, scratch and listener are open.
 */
int confine(struct confinement *confinement, struct error *error);
