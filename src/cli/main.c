/* Chooses the subcommand. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/say.h"

static const struct command {
    const char *name;
    int (*run)(char **words);
    const char *job;
} commands[] = {
    {"run", command_run, "Run one command in a fresh sandbox"},
    {"diff", command_diff, "Show what a run changed"},
    {"apply", command_apply, "Make those changes in the real folder"},
    {"discard", command_discard, "Drop them"},
    {"ls", command_ls, "List the changes that are kept"},
    {"log", command_log, "Show or verify the audit record"},
    {"policy", command_policy, "Show the effective policy, check a file, or print the schema"},
};

static void print_help(FILE *out)
{
    fputs("Usage: holdfast COMMAND [OPTIONS]\n\n"
          "Runs programs with only the files, network and resources that a policy grants.\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].job);
    fputs("\nExample:\n"
          "  holdfast run -- python3 analyse.py\n\n"
          "`holdfast COMMAND --help` tells more, and `holdfast --version` gives the version.\n",
          out);
}

/* A closed stream's number would go to the next file that is opened, and output would follow it. */
static int fill_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        // NOLINTNEXTLINE(android-cloexec-open): these are meant to be inherited
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return -1;
    return 0;
}

int main(int argc, char **argv)
{
    if (fill_standard_streams() < 0)
        return EXIT_NOTHING_RAN;
    if (argc < 2) {
        print_help(stderr);
        return EXIT_NOTHING_RAN;
    }
    const char *name = argv[1];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_help(stdout);
        return 0;
    }
    if (strcmp(name, "--version") == 0) {
        puts("holdfast " HOLDFAST_VERSION);
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return commands[i].run(argv + 2);
    say("unknown command '%s'. `holdfast --help` lists the commands.", name);
    return EXIT_NOTHING_RAN;
}
