/* The subcommands. Each takes the words after its name and returns the exit code. */
#pragma once

/* holdfast refused or failed, and nothing ran. */
enum { EXIT_REFUSED = 125 };

int command_policy(char **words);
int command_run(char **words);
