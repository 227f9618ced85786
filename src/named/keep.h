/* Puts what a named sandbox has changed in its project into the store, for `diff` and `apply`. */
#pragma once

#include "named/named.h"
#include "sandbox/storage.h"

/* At each start, so that its changes can be found while it is stopped. */
int keep_save_layout(const struct named *named, const struct storage *storage, struct error *error);
bool keep_has_layout(const struct named *named);

/*
 * Replaces the set with this id by the changes as they are now, and returns how many those are.
 * The caller has the gate. The sandbox may be running.
 */
int keep_changes(const struct named *named, const char *id, struct error *error);

enum kept_state {
    KEPT_NONE,
    KEPT_CURRENT, /* no command has run since it was made */
    KEPT_OUTDATED,
};

/* Of the set with the sandbox's own id. */
enum kept_state keep_state(const struct named *named);

/* Removes a set of the sandbox's project, if there is one. */
int keep_drop(const struct named *named, const char *id, struct error *error);
