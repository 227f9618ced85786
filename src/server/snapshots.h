/* A tenant's snapshots. The worker knows each by its id, and only the server by its name. */
#pragma once

#include "server/boxes.h"

/* Counts them, and removes those that a kill left half made. */
int snapshots_load(struct tenant *tenant, struct error *error);

/* Its row, by its id or its name. NULL, with a refusal, if there is none. */
json_t *snapshot_find(const struct tenant *tenant, const char *name, struct error *error);

order_handler do_snapshot; /* Without a box, it imports one. */
order_handler do_list_snapshots;
order_handler do_remove_snapshot;
order_handler do_find_snapshot;
order_handler do_unname;

/* transfers.c */
order_handler do_export_snapshot;

/* Has the task take the stream that its asker announces, and says how much room that needs. */
int snapshot_plan_import(struct task *task, uint64_t *bytes, struct error *error);
