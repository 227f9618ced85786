/*
 * What the gateway is told, gathered before the sandbox exists. Secrets go straight into a file in
 * the kernel's memory and are wiped from this process, so init, a copy of it, never has them.
 */
#pragma once

#include "base/buffer.h"
#include "host/caller.h"
#include "policy/policy.h"

struct briefing {
    int fd;
    struct strings stand_ins;   /* NAME=STAND-IN */
    struct buffer certificates; /* what the sandbox trusts besides the system's authorities */
};

struct briefing_request {
    const struct policy *policy;
    const struct caller *caller;
    char *const *arguments;
    struct strings *notices;
};

/* Call briefing_free either way. */
int briefing_make(struct briefing *briefing, const struct briefing_request *request,
                  struct error *error);

void briefing_free(struct briefing *briefing);
