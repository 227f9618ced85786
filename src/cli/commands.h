/* The subcommands. Each takes the words after its name and returns the exit code. */
#pragma once

#include "sandbox/result.h" /* for the exit codes */

int command_apply(char **words);
int command_diff(char **words);
int command_discard(char **words);
int command_log(char **words);
int command_ls(char **words);
int command_policy(char **words);
int command_run(char **words);
