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

/* How many of its changes lie at or below one of these absolute paths. */
int keep_count_within(const struct named *named, const struct strings *paths, struct error *error);

/* Before a start: drops its copies of the files that were applied, so that it sees the host's. */
int keep_follow_host(const struct named *named, struct error *error);

enum shown_state {
    SHOWN_NEVER,
    SHOWN_LATELY, /* no command has run since, so the set with its id is what the user saw */
    SHOWN_EARLIER,
};

/* Notes that the user is being shown the changes as of this last use. */
void keep_note_shown(const struct named *named, int64_t used_ns);
enum shown_state keep_shown_state(const struct named *named);

/* Removes a set of the sandbox's project, if there is one. */
int keep_drop(const struct named *named, const char *id, struct error *error);
