/*
 * What confines a command where there are no namespaces: Landlock rules for the plan's openings,
 * and a filter. Init has wider rules and no filter, and answers for the calls that Landlock does
 * not see.
 */
#pragma once

#include "base/error.h"
#include "jail/plan.h"

struct enclosure {
    const struct plan *plan;
    int ruleset;
    int arrivals[2]; /* a command sends its filter's listener from the second to the first */
};

/* Makes the sandbox's own folders in the scratch space, which it returns open. */
int enclosure_furnish(const struct plan *plan, struct error *error);

/* Prepares the command's rules, and restricts init itself to writing where the command may. */
int enclosure_prepare(struct enclosure *enclosure, const struct plan *plan, struct error *error);

/* In a child of init: takes rules of its own, so that those of many commands do not pile up. */
int enclosure_renew(struct enclosure *enclosure);

/* In the command, just before exec. It may share init's memory. `terminal` may be -1. */
int enclosure_enter(const struct enclosure *enclosure, int terminal);

/* Returns the listener that has arrived, or a negative errno. */
int enclosure_take_listener(const struct enclosure *enclosure);
