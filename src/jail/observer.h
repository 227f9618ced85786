/*
 * Tells the supervisor what a command tries that will be refused: programs where those are limited,
 * and under a trace files too. The filter shows init these calls, and init lets them go on. Mounts
 * and Landlock enforce, so a command that races or evades the observer gains only silence.
 */
#pragma once

#include "jail/notification.h"
#include "jail/plan.h"
#include "jail/protocol.h"

struct observer {
    const struct plan *plan;
    int channel;
    uint32_t command; /* 0 where that is not known */
};

/* A call that names a path. The numbers are of its arguments, or -1. */
struct observed_call {
    int number;
    enum attempt attempt; /* ATTEMPT_READ for any open, whose flags come after its path */
    int folder;
    int path;
};

/* Ends with a number of -1. A call with two paths has two rows. */
extern const struct observed_call observed_calls[];

static inline bool observer_is_wanted(const struct plan *plan)
{
    return plan->limits_programs || plan->is_traced;
}

static inline bool observer_watches(const struct plan *plan, const struct observed_call *row)
{
    return plan->is_traced || (plan->limits_programs && row->attempt == ATTEMPT_START);
}

/* Loads the plan's filter, with what observing needs in front. Returns the listener. */
int observer_load_filter(const struct plan *plan);

/* Would the plan's filter have let this call go on, were it not observed? */
bool observer_is_all(const struct plan *plan, const struct seccomp_data *call);

/* Returns true if it has answered the call, and false if that is init's to do as ever. */
bool observer_answer(const struct plan *plan, int channel, const struct notification *call);

/*
 * Returns false for the one start that it refuses itself: that of the loader by name, which the
 * kernel cannot tell from any other's. That is a courtesy, and noexec mounts are the guard.
 */
bool observer_see_start(const struct observer *observer, const char *folder, const char *path);
