/* Init's answers to the system calls that the filter hands it. */
#pragma once

#include <sys/types.h>

#include "jail/notification.h"
#include "jail/plan.h"
#include "jail/protocol.h"

struct calls {
    const struct plan *plan;
    int listener;
    int channel;      /* refusals are reported here */
    bool writes_host; /* there is a write grant, so no file may become setuid */
    struct fallback_limits limits;
    uint64_t largest_reservation; /* by fallocate */
    pid_t worker;                 /* 0: none */
    struct notification *waiting; /* for the worker, the first being the one that it has */
    size_t waiting_count;
};

/* In a sandbox with namespaces. broker.h is for one without, and shares the next three. */
void calls_answer(struct calls *calls, const struct notification *call);

void calls_refuse(const struct calls *calls, const struct notification *call);
int calls_chmod_plainly(int handle, mode_t mode);
int calls_narrow_affinity(const struct calls *calls, const struct notification *call);

/* Init reports each child that it reaps, so that a worker's number is not trusted afterwards. */
void calls_note_exit(struct calls *calls, pid_t pid);
