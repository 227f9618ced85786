/* A command's --help, made from its row in the table. */
#pragma once

#include "cli/commands.h"
#include "cli/help.h"

bool asks_for_help(const char *word);

/* Visits every option that the command takes, in the order of its help. */
void usage_each_option(const struct command *command, option_visitor *visit, void *context);

void usage_print(FILE *out, const struct command *command);

/* Such as "holdfast ls [--json]". */
struct usage_line {
    char text[160];
};
struct usage_line usage_line(const struct command *command);
