/* The command line that `run` and `policy show` share: a policy file with flags on top. */
#pragma once

#include "cli/help.h"
#include "policy/policy.h"

/* Strings point into argv. */
struct options {
    struct policy policy; /* finished */
    const char *policy_file;
    const char *result_file;
    const char *output_folder;
    const char *task_id;
    bool overwrite;
    bool insist_on_workdir; /* --workdir was typed; neither --rm nor a policy file counts */
    bool json;
    bool quiet;
    bool help;
    char **operands; /* from the first word that is no option, or after "--"; ends with NULL */
};

/*
 * Parses the words after the command's name. `json` and `quiet` are set as far as they can be told
 * even when this fails, so that the failure is reported in the form that was asked for.
 * Call options_free either way.
 */
int options_parse(struct options *options, char **words, struct error *error);

/* Visits the options that work. Some mean something only to a command that `runs` a sandbox. */
void options_each(bool runs, option_visitor *visit, void *context);

void options_free(struct options *options);
