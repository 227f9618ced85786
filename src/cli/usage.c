#include "cli/usage.h"

#include <string.h>

#include "cli/options.h"

bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

void usage_each_option(const struct command *command, option_visitor *visit, void *context)
{
    if (command->offers) {
        options_each(command->offers, visit, context);
        return;
    }
    for (const struct flag *flag = command->flags; flag && flag->name; flag++)
        visit(&(struct option_help){flag->name + 2, NULL, flag->placeholder, flag->choices,
                                    flag->help},
              context);
    visit(&(struct option_help){.flag = "help", .letter = "-h", .text = "Show this help"}, context);
}

struct usage_line usage_line(const struct command *command)
{
    struct usage_line line;
    snprintf(line.text, sizeof line.text, "holdfast %s%s%s", command->name,
             command->name[0] ? " " : "", command->usage);
    return line;
}

static void print_subcommands(FILE *out, const struct command *parent)
{
    fputs("\nCommands:\n", out);
    for (const struct command *command = commands; command->name; command++) {
        const char *word = command_word_below(parent, command);
        if (word)
            fprintf(out, "  %-8s %s\n", word, command->job);
    }
}

void usage_print(FILE *out, const struct command *command)
{
    fprintf(out, "Usage: %s\n\n%s\n", usage_line(command).text, command->summary);
    if (command->operands == OPERANDS_SUBCOMMAND)
        print_subcommands(out, command);
    fputs("\nOptions:\n", out);
    usage_each_option(command, help_print_option, out);
    if (command->notes)
        fprintf(out, "\n%s\n", command->notes);
    fprintf(out, "\nExample%s:\n", command->examples[1] ? "s" : "");
    for (const char *const *example = command->examples; *example; example++)
        fprintf(out, "  %s\n", *example);
}
