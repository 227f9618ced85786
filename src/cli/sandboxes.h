/* What the subcommands for named sandboxes share with `ls` and `mcp`. */
#pragma once

#include "cli/options.h"
#include "cli/words.h"
#include "named/life.h"

/* The value of --owner, which may be NULL. */
int parse_owner(const char *text, struct owner *owner, struct error *error);

/* All but the name. `steering` is filled in, and must outlast `creation`. */
int creation_of(const struct options *options, const struct caller *caller,
                struct strings *steering, struct creation *creation, struct error *error);

/* NULL after a failure. */
json_t *list_sandboxes(const struct state *state, struct error *error);
int print_sandboxes(const json_t *sandboxes, bool more_follows, struct error *error);

/* `holdfast ls NAME:PATH`. */
int list_place(const struct invocation *invocation, struct error *error);
