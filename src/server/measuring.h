/* Charges a sandbox for the bases that forks and snapshots make of its files. */
#pragma once

#include "server/boxes.h"

/* That takes a walk, so it is done only if something limits storage. */
void ask_to_measure(struct task *task);

/*
 * After a fork or a snapshot has failed, since it may have made a base of its source's files. What
 * it claimed stays taken until that is known. If it cannot be, the source is charged for the
 * largest base there can be, until its next fork or snapshot. `source` may be NULL.
 */
void measure_again(const struct task *failed, struct box *source);

/* The same for one that the server's last run left unfinished. Call it once for each. */
void measure_after_restart(struct box *source);

/* Takes up the measuring that the server's end cut short, or that waited for sound terms. */
void measure_what_is_owed(struct tenant *tenant);
