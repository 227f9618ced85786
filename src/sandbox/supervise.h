/* The supervisor's loop for one command: streams, signals, limits and init's reports. */
#pragma once

#include "sandbox/relay.h"
#include "sandbox/result.h"
#include "sandbox/uplink.h"
#include "sandbox/watch.h"

/* How the command ended. The verdict is made from this. */
struct ending {
    bool exited; /* `wait_status` holds */
    int wait_status;
    int exec_error;        /* it never started */
    int confinement_error; /* nor did it, for this reason */
    enum limit ended_by;   /* holdfast ended it */
    const char *uncovered; /* a hidden path that the host replaced, which ended it */
    int cancel_signal;     /* the caller asked for its end */
};

struct supervision {
    struct jail *jail;
    const struct plan *plan;
    struct relay *relay;
    struct uplink *uplink;
    struct watch *watch;
    struct result *result;
    uint32_t command;
    int signals; /* from supervise_take_signals */
    struct ending ending;
    uint64_t grace_deadline_ms;
    bool lost_init;
};

/* Blocks the signals that the loop handles. Returns a signalfd or a negative errno. */
int supervise_take_signals(void);

/* Lets the signals that end a program do so again, once nothing is left to tidy. */
void supervise_return_signals(int *signals, bool drop_pending);

/* Returns when the command has ended, or must be ended. */
void supervise_command(struct supervision *self);

/* After the sandbox has ended: passes on the output that is still on its way. */
void supervise_drain(struct supervision *self);
