/* Init's answers to the system calls that the filter hands it. */
#pragma once

#include <sys/types.h>

#include "jail/notification.h"
#include "jail/protocol.h"

struct calls {
    int listener;
    int channel;      /* refusals are reported here */
    bool writes_host; /* there is a write grant, so no file may become setuid */
    struct fallback_limits limits;
    uint64_t largest_reservation; /* by fallocate */
    pid_t worker;                 /* 0: none */
    struct notification *waiting; /* for the worker, the first being the one that it has */
    size_t waiting_count;
};

void calls_answer_next(struct calls *calls);

/* Init reports each child that it reaps, so that a worker's number is not trusted afterwards. */
void calls_note_exit(struct calls *calls, pid_t pid);
