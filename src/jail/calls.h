/* Init's answers to the system calls that the filter hands it. */
#pragma once

#include <sys/types.h>

#include "jail/protocol.h"

enum {
    WORKERS_MAX = 64
};

struct calls {
    int listener;
    int channel;      /* refusals are reported here */
    bool writes_host; /* there is a write grant, so no file may become setuid */
    struct fallback_limits limits;
    pid_t workers[WORKERS_MAX];
};

void calls_answer_next(struct calls *calls);

/* Init reports each child that it reaps, so that a worker's number is not trusted afterwards. */
void calls_forget_worker(struct calls *calls, pid_t pid);
