/* A tenant's snapshots. Each is one of the worker's, whose name is its id, and may have a name
 * here.
 */
#pragma once

#include "server/boxes.h"

/* Counts them, and removes those that a kill left half made. */
int snapshots_load(struct tenant *tenant, struct error *error);

/* Its row, by its id or its name. NULL, with a refusal, if there is none. */
json_t *snapshot_find(const struct tenant *tenant, const char *name, struct error *error);

/* Measuring what a snapshot or a fork holds takes a walk, so it is done only if something limits
 * it.
 */
void ask_to_measure(struct task *task);

/*
 * After a fork or a snapshot has failed, since it may have made a base of its source's files. What
 * it claimed stays taken until that is known.
 */
void measure_again(const struct task *failed, struct box *source);

order_handler do_snapshot; /* Without a box, it imports one. */
order_handler do_list_snapshots;
order_handler do_remove_snapshot;
order_handler do_find_snapshot;
order_handler do_unname;

/* transfers.c */
order_handler do_export_snapshot;

/* Has the task take the stream that its asker announces, and says how much room that needs. */
int snapshot_plan_import(struct task *task, uint64_t *bytes, struct error *error);
