/*
 * Init's answers where there are no namespaces, for the calls that Landlock does not govern. A call
 * proceeds only on the strength of its registers. One that names a path or a descriptor, which the
 * caller could change after the check, is carried out by init on what init itself has opened.
 */
#pragma once

#include "jail/calls.h"

void broker_answer(const struct calls *calls, const struct notification *call);

/* The parts. Each returns 0 or a negative errno to answer with, or one of these. */
enum {
    BROKER_PROCEED = 1,
    BROKER_REFUSE, /* and report it */
    BROKER_ANSWERED,
};

int broker_chmod(const struct calls *calls, const struct notification *call);
int broker_chown(const struct calls *calls, const struct notification *call);
int broker_set_times(const struct calls *calls, const struct notification *call);
int broker_set_old_times(const struct calls *calls, const struct notification *call);
int broker_truncate(const struct calls *calls, const struct notification *call);

/* Is what `handle` stands for in a place that the command may write? */
bool broker_may_change(const struct plan *plan, int handle);

int broker_bind(const struct calls *calls, const struct notification *call);
int broker_connect(const struct calls *calls, const struct notification *call);

int broker_open(const struct calls *calls, const struct notification *call);
int broker_link(const struct calls *calls, const struct notification *call);
int broker_unlink(const struct calls *calls, const struct notification *call);
