/* Adds events to the audit record. docs/audit.md lists them. */
#pragma once

#include <jansson.h>

#include "base/list.h"
#include "workspace/state.h"

/* Events that are written together. Zero is empty. */
struct audit_batch {
    struct strings objects;
    bool failed;
};

/* Takes `details`, an object; NULL, as from a failed json_pack, fails the batch. */
void audit_add(struct audit_batch *batch, const char *event, const char *sandbox_id,
               json_t *details);

/* Writes all of the batch or none of it, and empties it. Safe beside other processes. */
int audit_commit(struct audit_batch *batch, const struct state *state, struct error *error);

/* Both in one, for a single event. */
int audit_record(const struct state *state, const char *event, const char *sandbox_id,
                 json_t *details, struct error *error);
