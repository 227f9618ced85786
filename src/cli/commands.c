#include "cli/commands.h"

#include <string.h>

#include "base/text.h"

#define FLAGS(...) ((const struct flag[]){__VA_ARGS__, {0}})
#define FLAG(flag, text)               \
    {                                  \
        .name = (flag), .help = (text) \
    }
#define EXAMPLES(...) ((const char *const[]){__VA_ARGS__, NULL})

const struct command commands[] = {
    {
        .name = "",
        .usage = "COMMAND [OPTIONS]",
        .summary = "Runs programs with only the files, network and resources that a policy grants.",
        .notes = "`holdfast COMMAND --help` tells more.",
        .examples = EXAMPLES("holdfast run -- python3 analyse.py"),
        .flags = FLAGS(FLAG("--version", "Show the version")),
        .operands = OPERANDS_SUBCOMMAND,
    },
    {
        .name = "run",
        .job = "Run one command in a fresh sandbox",
        .usage = "[OPTIONS] [--] COMMAND [ARG...]",
        .summary =
            "Runs a command in a fresh sandbox. It sees the system, your toolchains and a private\n"
            "view of the current folder. The rest of this machine, and the network, need a grant.",
        .notes =
            "Exit codes: the command's own; 128+N for signal N; 124 for a timeout; 125 if nothing\n"
            "ran; 126 if the command cannot be executed; 127 if it was not found.",
        .examples = EXAMPLES("holdfast run --read ~/data --memory 512M -- python3 analyse.py",
                             "holdfast run --secret API_TOKEN@api.example.com -- node agent.js",
                             "holdfast run --allow '*.example.org' -- make"),
        .operands = OPERANDS_COMMAND_LINE,
        .run_with_policy = command_run,
    },
    {
        .name = "diff",
        .job = "Show what a run changed",
        .usage = "[ID] [--stat] [--json] [-- PATH...]",
        .summary =
            "Shows a run's kept changes as a patch that `git apply` takes: the last run's here,\n"
            "unless ID says otherwise. What `holdfast apply` would hold back is shown as comments.",
        .examples = EXAMPLES("holdfast diff --stat"),
        .flags = FLAGS(FLAG("--stat", "Print one line for each change"),
                       FLAG("--json", "Print the same as JSON")),
        .operands = OPERANDS_ID_AND_PATHS,
        .uses_state = true,
        .run = command_diff,
    },
    {
        .name = "apply",
        .job = "Make a run's changes in the real folder",
        .usage = "[ID] [--force] [--json] [-- PATH...]",
        .summary =
            "Makes a run's kept changes in the real folder: the last run's here, unless ID says\n"
            "otherwise. With paths, only those. Files that programs outside the sandbox would run\n"
            "are applied only when named. Exits 1 if a conflict or an error left work undone.",
        .examples = EXAMPLES("holdfast apply -- src/main.c"),
        .flags =
            FLAGS(FLAG("--force", "Also replace files that you have changed since the run began"),
                  FLAG("--json", "Print what was applied and what was not as JSON")),
        .operands = OPERANDS_ID_AND_PATHS,
        .uses_state = true,
        .run = command_apply,
    },
    {
        .name = "discard",
        .job = "Drop a run's changes",
        .usage = "[ID | --older-than TIME | --all] [--json]",
        .summary = "Drops kept changes for good: the last run's here, unless told otherwise.",
        .examples = EXAMPLES("holdfast discard --older-than 7d"),
        .flags = FLAGS({.name = "--older-than",
                        .placeholder = "TIME",
                        .help = "Those of every folder that are at least this old, such as 12h or "
                                "7d; a bare number is days"},
                       FLAG("--all", "All that are kept, for every folder"),
                       FLAG("--json", "Print what was discarded as JSON")),
        .operands = OPERANDS_ID,
        .uses_state = true,
        .run = command_discard,
    },
    {
        .name = "ls",
        .job = "List the changes that are kept",
        .usage = "[--json]",
        .summary = "Lists the changes that are kept, for every folder, the newest first.",
        .examples = EXAMPLES("holdfast ls"),
        .flags = FLAGS(FLAG("--json", "Print the list as JSON")),
        .uses_state = true,
        .run = command_ls,
    },
    {
        .name = "log",
        .job = "Show or verify the audit record",
        .usage = "[ID] [--verify] [--json]",
        .summary =
            "Shows the audit record, the oldest line first. ID is a run's id or a --task-id.",
        .examples = EXAMPLES("holdfast log --verify"),
        .flags = FLAGS(FLAG("--verify", "Check the whole record for edited, removed and reordered "
                                        "lines; exit 1 if there are any"),
                       FLAG("--json", "Print JSON: one object for each line, or the verdict")),
        .operands = OPERANDS_ID,
        .uses_state = true,
        .run = command_log,
    },
    {
        .name = "doctor",
        .job = "Say what this machine can enforce, and how to mend the rest",
        .usage = "[--json]",
        .summary = "Tries each layer of the sandbox, and prints what works and the fix for what "
                   "does not.\n"
                   "Its trial runs go in the audit record. It uses no network.\n"
                   "Exits 0 if `holdfast run` works "
                   "here, else 1.",
        .examples = EXAMPLES("holdfast doctor"),
        .flags = FLAGS(FLAG("--json", "Print {ok, checks: [{name, status, detail, fix}]}")),
        .run = command_doctor,
    },
    {
        .name = "policy",
        .job = "Show the effective policy, check a file, or print the schema",
        .usage = "COMMAND [OPTIONS]",
        .summary = "Works with policies, and runs nothing.",
        .examples = EXAMPLES("holdfast policy show --policy policy.yaml --timeout 5m"),
        .operands = OPERANDS_SUBCOMMAND,
    },
    {
        .name = "policy show",
        .job = "Print the policy that a file and flags add up to",
        .usage = "[OPTIONS]",
        .summary = "Prints the policy that `holdfast run` would enforce with these options, as "
                   "YAML or JSON.\nThe output is a policy file.",
        .examples = EXAMPLES("holdfast policy show --memory 512M --read ~/data > policy.yaml"),
        .run_with_policy = command_policy_show,
    },
    {
        .name = "policy check",
        .job = "Say whether a policy file is valid",
        .usage = "[--json] FILE",
        .summary = "Checks a policy file, and that the host paths it grants exist. Exits 0 if it "
                   "is valid,\nelse 125 with the cause.",
        .examples = EXAMPLES("holdfast policy check policy.yaml"),
        .flags = FLAGS(FLAG("--json", "Print the verdict as {file, valid, message}")),
        .operands = OPERANDS_FILE,
        .run = command_policy_check,
    },
    {
        .name = "policy schema",
        .job = "Print the JSON Schema of a policy file",
        .usage = "[--json]",
        .summary = "Prints the JSON Schema of a policy file, for editors and validators.",
        .examples = EXAMPLES("holdfast policy schema > holdfast-policy.schema.json"),
        .flags = FLAGS(FLAG("--json", "Changes nothing: a schema is JSON")),
        .run = command_policy_schema,
    },
    {0},
};

const struct command *command_named(const char *name)
{
    for (const struct command *command = commands; command->name; command++)
        if (strcmp(command->name, name) == 0)
            return command;
    return NULL;
}

const char *command_word_below(const struct command *parent, const struct command *command)
{
    if (!starts_with(command->name, parent->name))
        return NULL;
    const char *word = command->name + strlen(parent->name);
    if (parent->name[0] && *word++ != ' ')
        return NULL;
    return word[0] && !strchr(word, ' ') ? word : NULL;
}
