/*
 * The one table of commands. Dispatch, the parsing of flags, --help, the manual and the shells'
 * completions all come from it.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "sandbox/result.h" /* for the exit codes */

struct invocation;

struct flag {
    const char *name;        /* with its dashes; NULL ends a list */
    const char *placeholder; /* NULL: it takes no value. FILE, PATH and DIR complete as such */
    const char *help;
    const char *const *choices; /* for completion; may be NULL */
};

/* What may stand on the command line besides options. */
enum operands {
    OPERANDS_NONE,
    OPERANDS_ID,           /* [ID] */
    OPERANDS_ID_AND_PATHS, /* [ID] [-- PATH...] */
    OPERANDS_FILE,         /* FILE */
    OPERANDS_COMMAND_LINE, /* [--] COMMAND [ARG...] */
    OPERANDS_SUBCOMMAND,   /* one of the rows whose name continues this one's */
};

/* Returns an exit code, or a negative errno with a message in `error`. */
typedef int command_handler(const struct invocation *invocation, struct error *error);

/* Gives the words after the command's name to options_parse. Returns the exit code. */
typedef int policy_handler(char **words);

struct command {
    const char *name;  /* "diff" or "policy show"; "" is holdfast itself */
    const char *job;   /* one line, for lists of commands */
    const char *usage; /* after the name */
    const char *summary;
    const char *notes;           /* after the options; may be NULL */
    const char *const *examples; /* ends with NULL */
    const struct flag *flags;    /* may be NULL */
    enum operands operands;
    bool uses_state;                 /* the invocation has the caller and an open state folder */
    command_handler *run;            /* a command has this, */
    policy_handler *run_with_policy; /* or this and the policy's flags, or subcommands */
};

/* The first is holdfast itself, and the last has no name. */
extern const struct command commands[];

const struct command *command_named(const char *name);

/* The word that leads from `parent` directly to `command`, or NULL if none does. */
const char *command_word_below(const struct command *parent, const struct command *command);

command_handler command_apply;
command_handler command_diff;
command_handler command_discard;
command_handler command_doctor;
command_handler command_log;
command_handler command_ls;
command_handler command_policy_check;
command_handler command_policy_schema;
policy_handler command_policy_show;
policy_handler command_run;
