/* The process whose exit removes a sandbox. Its start time tells it from a later one with its id.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct owner {
    pid_t pid; /* 0: the sandbox has none */
    uint64_t start_time;
    uint64_t namespace; /* in which the id holds */
};

int owner_identify(struct owner *owner, pid_t pid, struct error *error);

/* A pidfd; -ESRCH if it has gone; another negative errno if there is no telling, or no owner. */
int owner_open(const struct owner *owner);
