/* What `run`, `exec` and `eval` share: the result, for a person or a program. */
#pragma once

#include "cli/options.h"
#include "sandbox/outcome.h"
#include "sandbox/relay.h"

/* Parses the words, runs the command and reports its outcome. Returns the exit code. */
int invoke_for_outcome(const struct command *command, char **words);

/* view_open_folder, under the policy of the sandbox that the command is for. `real` is filled in.
 */
int open_host_folder(const struct options *options, const char *given, char *real,
                     struct error *error);

/* Before the run: a bad path must stop it, and no command must choose where this leads. */
int open_report_file(const struct options *options, const char *flag, const char *named,
                     struct error *error);

enum output_mode output_mode_of(const struct options *options);

/* Its message and notices, on stderr. */
void outcome_tell_person(const struct outcome *outcome, bool quiet);
