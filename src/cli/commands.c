#include "cli/commands.h"

#include <string.h>

#include "base/text.h"

#define FLAGS(...) ((const struct flag[]){__VA_ARGS__, {0}})
#define FLAG(flag, text)               \
    {                                  \
        .name = (flag), .help = (text) \
    }
#define EXAMPLES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define VALUED(flag, value, text)                              \
    {                                                          \
        .name = (flag), .placeholder = (value), .help = (text) \
    }
#define INTAKE_FLAGS                                                                            \
    VALUED("--max-size", "SIZE",                                                                \
           "The most that an archive, or all of the files, may be (default: 32G)"),             \
        VALUED("--max-files", "COUNT", "The most files, folders and links (default: 1000000)"), \
        VALUED("--memory", "SIZE", "Memory for unpacking (default: 512M)"),                     \
        VALUED("--timeout", "TIME", "Wall time for all of it (default: 1h)"),                   \
        FLAG("--json", "Print the image as JSON")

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
        .offers =
            OFFER_POLICY | OFFER_REPORT | OFFER_OWNER | OFFER_RESULT | OFFER_OUTPUT | OFFER_TRACE,
        .run_for_outcome = command_run,
    },
    {
        .name = "eval",
        .job = "Run Python, JavaScript or bash as a notebook does",
        .usage = "[OPTIONS] [--] CODE",
        .summary =
            "Checks code, runs it, and prints the value of its last expression. Charts are saved,\n"
            "and their paths printed. With - as CODE, it is read from stdin.",
        .notes = "With --in, the sandbox has its own policy: --timeout, --max-output and --check "
                 "can narrow\n"
                 "it. The exit codes are those of `holdfast run`.",
        .examples = EXAMPLES("holdfast eval 'sum(range(10))'",
                             "holdfast eval --in work --lang javascript 'let total = 1'"),
        .operands = OPERANDS_WORD,
        .offers = OFFER_POLICY | OFFER_REPORT | OFFER_OWNER | OFFER_RESULT | OFFER_OUTPUT |
                  OFFER_TRACE | OFFER_CODE,
        .run_for_outcome = command_eval,
    },
    {
        .name = "diff",
        .job = "Show what a run changed",
        .usage = "[ID] [--stat] [--json] [-- PATH...]",
        .summary =
            "Shows a run's kept changes as a patch that `git apply` takes: the last run's here,\n"
            "unless ID names another or a sandbox. What `apply` would hold back is shown as "
            "comments.",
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
        .name = "create",
        .job = "Make a named sandbox, which outlives a command",
        .usage = "NAME [OPTIONS]",
        .summary =
            "Makes a sandbox whose files and background processes last from one command to the\n"
            "next. The options are its policy; --timeout is that of each command.",
        .examples =
            EXAMPLES("holdfast create work --memory 1G", "holdfast create try --from ready"),
        .operands = OPERANDS_WORD,
        .offers = OFFER_POLICY | OFFER_REPORT | OFFER_CREATE,
        .run_with_options = command_create,
    },
    {
        .name = "exec",
        .job = "Run a command in a named sandbox",
        .usage = "NAME [OPTIONS] [--] COMMAND [ARG...]",
        .summary =
            "Runs a command in a named sandbox, and starts that again if it has stopped. What the\n"
            "command leaves running goes on in the background.",
        .notes =
            "The limits default to the sandbox's own, and can only be lowered. The exit codes are\n"
            "those of `holdfast run`.",
        .examples = EXAMPLES("holdfast exec work -- make test"),
        .operands = OPERANDS_NAME_AND_COMMAND_LINE,
        .offers = OFFER_REPORT | OFFER_RESULT | OFFER_EXEC,
        .run_for_outcome = command_exec,
    },
    {
        .name = "cp",
        .job = "Copy files into or out of a named sandbox",
        .usage = "[--overwrite] [--json] SOURCE DESTINATION",
        .summary =
            "Copies a file or a whole folder. One side is NAME:PATH, and - is stdin or stdout.\n"
            "Hidden files go in only when they are named. Exits 1 if a file that came out was\n"
            "held back, or would have replaced one.",
        .examples = EXAMPLES("holdfast cp sales.csv work:/workspace/",
                             "holdfast cp work:/output/chart.png ."),
        .flags = FLAGS(FLAG("--overwrite", "Replace files that exist on the host"),
                       FLAG("--json", "Print {files, bytes, notices}")),
        .operands = OPERANDS_PLACES,
        .uses_state = true,
        .run = command_cp,
    },
    {
        .name = "grant",
        .job = "Change a named sandbox's policy",
        .usage = "NAME OPTIONS",
        .summary =
            "Lays options over a named sandbox's policy. --allow and time limits take effect at\n"
            "once. Most others restart the sandbox, and are refused if that would end a process.",
        .notes =
            "The options --profile, --isolation, --image, --image-max-age, --workdir and --copy\n"
            "cannot change.",
        .examples = EXAMPLES("holdfast grant work --allow api.example.com"),
        .operands = OPERANDS_NAME,
        .offers = OFFER_FIELDS | OFFER_REPORT,
        .run_with_options = command_grant,
    },
    {
        .name = "fork",
        .job = "Copy a named sandbox",
        .usage = "NAME NEW [--owner PID] [--json]",
        .summary =
            "Makes a sandbox with another's policy and files, which the two share copy-on-write.\n"
            "Processes and variables are not copied.",
        .examples = EXAMPLES("holdfast fork work attempt-2"),
        .flags = FLAGS(
            {.name = "--owner", .placeholder = "PID", .help = "Remove it when this process exits"},
            FLAG("--json", "Print the new sandbox as JSON")),
        .operands = OPERANDS_NAME_AND_WORD,
        .uses_state = true,
        .run = command_fork,
    },
    {
        .name = "snapshot",
        .job = "Keep a named sandbox's files as a base for others",
        .usage = "COMMAND [OPTIONS]",
        .summary =
            "A snapshot never changes. `holdfast create --from` makes a sandbox on top of one.",
        .examples = EXAMPLES("holdfast snapshot save work ready"),
        .operands = OPERANDS_SUBCOMMAND,
    },
    {
        .name = "snapshot save",
        .job = "Save a sandbox's files",
        .usage = "NAME SNAPSHOT [--json]",
        .summary =
            "Keeps the files that a sandbox has written, without its processes, policy or secrets.",
        .examples = EXAMPLES("holdfast snapshot save work ready"),
        .flags = FLAGS(FLAG("--json", "Print the snapshot as JSON")),
        .operands = OPERANDS_NAME_AND_WORD,
        .uses_state = true,
        .run = command_snapshot_save,
    },
    {
        .name = "snapshot ls",
        .job = "List the snapshots",
        .usage = "[--json]",
        .summary = "Lists the snapshots, each with the folder that it holds changes to.",
        .examples = EXAMPLES("holdfast snapshot ls"),
        .flags = FLAGS(FLAG("--json", "Print the list as JSON")),
        .uses_state = true,
        .run = command_snapshot_ls,
    },
    {
        .name = "snapshot rm",
        .job = "Remove a snapshot",
        .usage = "SNAPSHOT [--json]",
        .summary = "Removes a snapshot. Its files stay for as long as a sandbox uses them.",
        .examples = EXAMPLES("holdfast snapshot rm ready"),
        .flags = FLAGS(FLAG("--json", "Print the snapshot as JSON")),
        .operands = OPERANDS_WORD,
        .uses_state = true,
        .run = command_snapshot_rm,
    },
    {
        .name = "stop",
        .job = "End a named sandbox's processes, and keep its files",
        .usage = "NAME [--json]",
        .summary = "Ends every process of a named sandbox. It starts again when it is next used.",
        .examples = EXAMPLES("holdfast stop work"),
        .flags = FLAGS(FLAG("--json", "Print the sandbox as JSON")),
        .operands = OPERANDS_NAME,
        .uses_state = true,
        .run = command_stop,
    },
    {
        .name = "rm",
        .job = "Remove a named sandbox",
        .usage = "NAME [--force] [--json]",
        .summary =
            "Removes a named sandbox and its files. Its unapplied changes to your folder stay.",
        .examples = EXAMPLES("holdfast rm work"),
        .flags = FLAGS(FLAG("--force", "Even if it is damaged, or its changes cannot be kept"),
                       FLAG("--json", "Print {name, id, changes_kept, notices}")),
        .operands = OPERANDS_NAME,
        .uses_state = true,
        .run = command_rm,
    },
    {
        .name = "browser",
        .job = "Run headless Chromium in a sandbox, for Playwright or Puppeteer",
        .usage = "[OPTIONS]",
        .summary =
            "Starts Chromium with a fresh profile, and prints a DevTools address that only its\n"
            "holder can use. Pages reach only allowed hosts. Downloads arrive through --output\n"
            "when it ends: on SIGINT, SIGTERM or Browser.close.",
        .notes = "Here --workdir and --timeout are none unless they are given. --json prints a "
                 "line with\n"
                 "the address, and at the end one with the result. The exit codes are those of\n"
                 "`holdfast run`.",
        .examples = EXAMPLES("holdfast browser --allow example.com --output downloads"),
        .offers =
            OFFER_POLICY | OFFER_REPORT | OFFER_OWNER | OFFER_RESULT | OFFER_OUTPUT | OFFER_BROWSER,
        .run_for_outcome = command_browser,
    },
    {
        .name = "mcp",
        .job = "Serve a sandbox to an MCP client, on stdin and stdout",
        .usage = "[OPTIONS]",
        .summary = "Offers a model tools that run commands and code and handle files, all in one "
                   "sandbox.\n"
                   "The options fix its policy, and no tool can widen that or apply a change.",
        .examples = EXAMPLES("holdfast mcp --memory 1G --allow api.example.com"),
        .offers = OFFER_POLICY | OFFER_OUTPUT,
        .run_with_options = command_mcp,
    },
    {
        .name = "serve",
        .job = "Serve sandboxes over HTTP, also to E2B's SDKs and MCP clients",
        .usage = "[--listen ADDRESS:PORT] [--config FILE]",
        .summary =
            "Runs the multi-tenant service. Every request needs a key from `holdfast tenant add`.\n"
            "It logs JSON lines to stderr. SIGTERM lets the requests under way finish.",
        .examples = EXAMPLES("holdfast serve --config server.yaml"),
        .flags = FLAGS({.name = "--listen",
                        .placeholder = "ADDRESS:PORT",
                        .help = "Where to listen (default: 127.0.0.1:7460)"},
                       {.name = "--config",
                        .placeholder = "FILE",
                        .help = "Capacity, TLS and tenants, in YAML or JSON"}),
        .operands = OPERANDS_NONE,
        .run = command_for_server,
    },
    {
        .name = "tenant",
        .job = "Manage the server's tenants and their keys",
        .usage = "COMMAND [OPTIONS]",
        .summary = "A running server follows these changes at once.",
        .examples = EXAMPLES("holdfast tenant add acme"),
        .operands = OPERANDS_SUBCOMMAND,
    },
    {
        .name = "tenant add",
        .job = "Make a key, and its tenant if that is new",
        .usage = "NAME [OPTIONS]",
        .summary =
            "Prints a new key, this once. For a tenant that exists it is one more key, and a\n"
            "policy or quotas that are given replace the old.",
        .notes =
            "Quotas: tasks, sandboxes, snapshots, memory_mb, cpu, storage_mb, connections, queue,\n"
            "queue_seconds, requests_per_second, lifetime_seconds.",
        .examples = EXAMPLES("holdfast tenant add acme --quotas sandboxes=20,memory_mb=16G"),
        .flags = FLAGS(
            {.name = "--policy",
             .placeholder = "FILE",
             .help = "The ceiling, which requests can only narrow"},
            {.name = "--quotas",
             .placeholder = "KEY=VALUE,...",
             .help = "The most that it may hold at once"},
            {.name = "--scopes",
             .placeholder = "SCOPE,...",
             .help = "Of run, sandboxes, audit, metrics and operator (default: all but the last)"},
            FLAG("--json", "Print the key and its id as JSON")),
        .operands = OPERANDS_WORD,
        .run = command_for_server,
    },
    {
        .name = "tenant ls",
        .job = "List tenants and the ids of their keys",
        .usage = "[--json]",
        .summary = "Lists the tenants, with the keys that `holdfast tenant add` made.",
        .examples = EXAMPLES("holdfast tenant ls"),
        .flags = FLAGS(FLAG("--json", "Print the list as JSON")),
        .operands = OPERANDS_NONE,
        .run = command_for_server,
    },
    {
        .name = "tenant revoke",
        .job = "Revoke one key",
        .usage = "KEY-ID",
        .summary = "Revokes a key, and ends the requests that it has under way.",
        .examples = EXAMPLES("holdfast tenant revoke 3f9c1a7b22d0"),
        .operands = OPERANDS_WORD,
        .run = command_for_server,
    },
    {
        .name = "tenant rm",
        .job = "Remove a tenant and all that it has",
        .usage = "NAME",
        .summary =
            "Ends a tenant's sandboxes, and deletes its keys, files, snapshots and audit record.",
        .examples = EXAMPLES("holdfast tenant rm acme"),
        .operands = OPERANDS_WORD,
        .run = command_for_server,
    },
    {
        .name = "ls",
        .job = "List named sandboxes and kept changes, or a sandbox's files",
        .usage = "[NAME:PATH] [--json]",
        .summary = "Lists the named sandboxes, and the changes that are kept for every folder, the "
                   "newest\n"
                   "first. With NAME:PATH, lists that folder of a sandbox.",
        .examples = EXAMPLES("holdfast ls", "holdfast ls work:/output"),
        .flags = FLAGS(FLAG("--json", "Print the list as JSON")),
        .operands = OPERANDS_PLACE,
        .uses_state = true,
        .run = command_ls,
    },
    {
        .name = "why",
        .job = "Say whether a policy allows something, and by which rule",
        .usage = "[OPTIONS] read|write|exec|connect|install TARGET",
        .summary =
            "Answers for a path, s3://BUCKET/KEY, a program, [METHOD ]HOST[:PORT][/PATH] or a\n"
            "package, as a run with these options would. It sends nothing. Exits 0 if it is\n"
            "allowed, and 1 if it is refused.",
        .examples = EXAMPLES("holdfast why read ~/.ssh/config",
                             "holdfast why --policy policy.yaml connect api.example.com"),
        .operands = OPERANDS_QUESTION,
        .offers = OFFER_POLICY | OFFER_REPORT,
        .run_with_options = command_why,
    },
    {
        .name = "learn",
        .job = "Run a command confined, and print a policy for what it tried",
        .usage = "[OPTIONS] [--] COMMAND [ARG...]",
        .summary =
            "Runs a command under these options, and prints them as a policy with what it was "
            "refused\n"
            "added. Read that, and run it again with --policy until the command succeeds. The\n"
            "command's stdout goes to stderr. Exits 0 if it printed a policy, and 1 if the\n"
            "command ran but none could be printed.",
        .examples =
            EXAMPLES("holdfast learn -- python3 analyse.py > policy.yaml",
                     "holdfast learn --policy policy.yaml -- python3 analyse.py > next.yaml"),
        .operands = OPERANDS_COMMAND_LINE,
        .offers = OFFER_POLICY | OFFER_REPORT,
        .run_with_options = command_learn,
    },
    {
        .name = "verify",
        .job = "Prove that a policy contains, on this machine",
        .usage = "[OPTIONS]",
        .summary =
            "Runs probes under this policy, against canaries and loopback listeners of its own, "
            "and\n"
            "prints a checklist. Nothing is sent to any other host. Exits 1 if a check fails.",
        .examples = EXAMPLES("holdfast verify --policy policy.yaml --junit report.xml"),
        .offers = OFFER_POLICY | OFFER_REPORT | OFFER_JUNIT,
        .run_with_options = command_verify,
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
        .name = "image",
        .job = "Import, pull, list and remove images",
        .usage = "COMMAND [OPTIONS]",
        .summary = "An image is a root file system that never changes. With --image, a sandbox has "
                   "one in\n"
                   "the place of the host's system.",
        .examples = EXAMPLES("holdfast image import rootfs.tar.gz base"),
        .operands = OPERANDS_SUBCOMMAND,
    },
    {
        .name = "image import",
        .job = "Add an image from a file or a folder",
        .usage = "PATH NAME [OPTIONS]",
        .summary = "Adds an OCI layout or a tar of one, a `docker save` archive, or a root "
                   "tarball, and prints\n"
                   "its name with its digest. With - as PATH, it is read from stdin.",
        .notes = "NAME may have a :TAG, and an @DIGEST that the image must have.",
        .examples = EXAMPLES("holdfast image import rootfs.tar.gz base",
                             "docker save app:1 | holdfast image import - app:1"),
        .flags = FLAGS(VALUED("--select", "NAME", "Which image, of an archive that has several"),
                       INTAKE_FLAGS),
        .operands = OPERANDS_FILE_AND_WORD,
        .run = command_for_importer,
    },
    {
        .name = "image pull",
        .job = "Add an image from a registry",
        .usage = "HOST/REPOSITORY[:TAG][@DIGEST] [NAME] [OPTIONS]",
        .summary =
            "Fetches an image for this machine, with your Docker credentials, and prints its name\n"
            "with its digest. Unless NAME says otherwise, it is named as you typed it.",
        .notes =
            "Without a HOST, the registry is $HOLDFAST_REGISTRY, or the first in registries.conf.",
        .examples = EXAMPLES("holdfast image pull registry.example/team/python:3.12 python"),
        .flags = FLAGS(INTAKE_FLAGS),
        .operands = OPERANDS_WORDS,
        .run = command_for_importer,
    },
    {
        .name = "image ls",
        .job = "List the images",
        .usage = "[--json]",
        .summary = "Lists the images, each with its size, its age and its digest.",
        .examples = EXAMPLES("holdfast image ls"),
        .flags = FLAGS(FLAG("--json", "Print the list as JSON")),
        .uses_state = true,
        .run = command_image_ls,
    },
    {
        .name = "image rm",
        .job = "Remove an image",
        .usage = "NAME|DIGEST [--json]",
        .summary = "Removes a name, or by digest all of an image's names. The files go when "
                   "nothing needs\n"
                   "them. An image that a named sandbox or a snapshot lies on is refused.",
        .examples = EXAMPLES("holdfast image rm python:3.12"),
        .flags = FLAGS(FLAG("--json", "Print {digest, names, deleted}")),
        .operands = OPERANDS_WORD,
        .uses_state = true,
        .run = command_image_rm,
    },
    {
        .name = "vm",
        .job = "Set up vm isolation",
        .usage = "COMMAND [OPTIONS]",
        .summary = "With --isolation vm, a command runs on a kernel of its own, under QEMU.",
        .examples = EXAMPLES("holdfast vm prepare"),
        .operands = OPERANDS_SUBCOMMAND,
    },
    {
        .name = "vm prepare",
        .job = "Get the kernel that guests run on",
        .usage = "[PACKAGE.deb [MODULES.deb]] [--json]",
        .summary =
            "Unpacks a kernel in the state folder, and runs a sandbox on it. It needs no root and\n"
            "installs nothing. Unless a package is named, apt downloads the distribution's on\n"
            "Debian and Ubuntu, and elsewhere the installed kernel is copied.",
        .notes = "Run it again for a newer kernel: it takes the newest in apt's lists. After a "
                 "failure,\n"
                 "the old one stays. Ubuntu has a kernel's modules in a second package.",
        .examples = EXAMPLES("holdfast vm prepare", "holdfast vm prepare linux-image-*.deb"),
        .flags = FLAGS(FLAG("--json", "Print {release, path}")),
        .operands = OPERANDS_FILES,
        .uses_state = true,
        .run = command_vm_prepare,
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
        .offers = OFFER_POLICY | OFFER_REPORT,
        .run_with_options = command_policy_show,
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

const char *command_word_below(const struct command *parent, const struct command *command)
{
    if (!starts_with(command->name, parent->name))
        return NULL;
    const char *word = command->name + strlen(parent->name);
    if (parent->name[0] && *word++ != ' ')
        return NULL;
    return word[0] && !strchr(word, ' ') ? word : NULL;
}
