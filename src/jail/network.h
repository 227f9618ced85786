/*
 * The sandbox's network namespace. Making one takes half as long as all the mounts, so a helper
 * does it on another core while init goes on.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct network {
    pid_t helper;
    int fd; /* the namespace, written by the helper */
    char *stack;
};

/* `network` must stay where it is until network_enter. */
int network_begin(struct network *network, struct error *error);

/* Waits for the helper, and moves this process into the namespace. */
int network_enter(struct network *network, struct error *error);
