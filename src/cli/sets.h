/* Finds the kept set that a command line means, and opens it for review. */
#pragma once

#include "cli/words.h"
#include "review/review.h"

/*
 * Reads the sets of the current folder, or all if there is an id, and points `chosen` at the one
 * with that id or at the newest. The id may name a sandbox. With nothing to choose, it says so
 * and `chosen` is NULL.
 */
int sets_choose(const struct invocation *invocation, struct catalog *catalog,
                const struct catalog_entry **chosen, struct error *error);

/* Opens the set, selects the paths that were named and examines them. Call review_close after. */
int sets_review(const struct invocation *invocation, const struct catalog_entry *entry,
                bool for_change, struct review *review, struct error *error);

/* If the set is a named sandbox's, tells that which changes are done with. It unlocks the set. */
int sets_settle(struct review *review, bool were_discarded, struct error *error);

/* Without an id, names the folder's other sets. */
void sets_mention_others(const struct invocation *invocation, const struct catalog *catalog,
                         const struct catalog_entry *chosen);

/* {path, kind}, and `held` with the reason if it is held back. */
json_t *sets_describe_change(const struct review *review, size_t index);
