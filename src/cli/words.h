/* The command line of the subcommands that take no policy: [FLAGS] [ID] [-- PATH...]. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/list.h"
#include "workspace/state.h"

struct flag {
    const char *name;        /* with its dashes; NULL ends the table */
    const char *placeholder; /* NULL: it takes no value */
    const char *help;
    const char **value; /* set to the value, or to the name */
};

struct syntax {
    const char *usage; /* after "holdfast " */
    const char *summary;
    const char *example;
    const struct flag *flags;
    bool takes_id;
    bool takes_paths;
};

/* What every such subcommand starts from. */
struct invocation {
    const char *id; /* may be NULL */
    char **paths;   /* ends with NULL */
    struct caller caller;
    struct state state;
};

/* Returns an exit code, or a negative errno with a message in `error`. */
typedef int subcommand(const struct invocation *invocation, void *flags, struct error *error);

/* Parses the words, opens the state folder, calls `run` and reports its error. Returns the exit
 * code. */
int invoke(const struct syntax *syntax, char **words, subcommand *run, void *flags);

/* Prints the value on one line, and takes it. */
int print_json(json_t *value, struct error *error);

/* Writes to stdout, and empties the buffer. */
int print_buffer(struct buffer *text, struct error *error);
