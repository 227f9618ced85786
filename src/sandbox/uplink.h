/*
 * The gateway, as the supervisor holds it. Its sockets listen from the start, and the process is
 * started when the first of them is used. Once it has gone, nothing listens and nothing restarts.
 */
#pragma once

#include <poll.h>

#include "jail/outlets.h"
#include "sandbox/briefing.h"
#include "sandbox/result.h"

enum uplink_state {
    UPLINK_WAITING,
    UPLINK_RUNNING,
    UPLINK_CLOSED,
};

struct uplink {
    enum uplink_state state;
    struct briefing_request request;
    struct result *result;
    char program[PATH_MAX];
    bool has_looked; /* for the program */
    struct briefing briefing;
    struct outlets outlets;
    struct outlets published; /* one for each publication, in their order */
    int first_use;            /* readable when any of those is */
    int channel;
    pid_t pid;
};

#define UPLINK_EMPTY ((struct uplink){.briefing.fd = -1, .first_use = -1, .channel = -1})

/* Does all that must come before the sandbox. For a policy with no network, that is nothing. */
int uplink_prepare(struct uplink *uplink, const struct briefing_request *request,
                   struct result *result, struct error *error);

/* Takes the sockets that init made. */
int uplink_attach(struct uplink *uplink, struct outlets *outlets, struct error *error);

/* What to wait for, and what to do when it comes. */
struct pollfd uplink_watch(const struct uplink *uplink);
void uplink_advance(struct uplink *uplink);

/* After the sandbox has ended: collects the last reports. `drain` lets its last bytes go out. */
void uplink_finish(struct uplink *uplink, bool drain);

void uplink_free(struct uplink *uplink);
