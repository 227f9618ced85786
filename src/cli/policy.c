/* holdfast policy show, check and schema. */
#include <string.h>
#include <sys/stat.h>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/options.h"
#include "cli/policy_file.h"
#include "cli/say.h"
#include "cli/words.h"
#include "policy/schema.h"
#include "policy/show.h"
#include "policy/write.h"

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int print_show_help(void)
{
    fputs("Usage: holdfast policy show [OPTIONS]\n\n"
          "Prints the policy that `holdfast run` would enforce with these options, as YAML or "
          "JSON.\nThe output is a policy file.\n\nOptions:\n",
          stdout);
    options_print_help(stdout);
    fputs("\nExample:\n  holdfast policy show --memory 512M --read ~/data > policy.yaml\n", stdout);
    return 0;
}

static int show_options(const struct options *options, struct error *error)
{
    if (options->operands[0])
        return refuse(error, "unexpected '%s'; to show a file, use --policy FILE",
                      options->operands[0]);
    if (options->result_file || options->output_folder || options->task_id)
        return refuse(
            error,
            "--result, --output and --task-id are for `holdfast run`, and no part of a policy");
    auto_buffer struct buffer text = {0};
    enum policy_format format = options->json ? FORMAT_JSON : FORMAT_YAML;
    int status = policy_show(&text, &options->policy, format, error);
    return status < 0 ? status : print_buffer(&text, error);
}

static int show(char **words, struct error *error)
{
    struct options options;
    int status = options_parse(&options, words, error);
    if (status == 0)
        status = options.help ? print_show_help() : show_options(&options, error);
    options_free(&options);
    return status;
}

static int print_check_help(void)
{
    fputs("Usage: holdfast policy check [--json] FILE\n\n"
          "Checks a policy file, and that the host paths it grants exist. Exits 0 if it is valid,\n"
          "else 125 with the cause.\n\nOptions:\n",
          stdout);
    help_print_option(stdout, "--json", "Print the verdict as {file, valid, message}");
    fputs("\nExample:\n  holdfast policy check policy.yaml\n", stdout);
    return 0;
}

static int check_grants_exist(const char *file, const char *key, const struct grants *grants,
                              struct error *error)
{
    for (size_t i = 0; i < grants->count; i++) {
        const struct grant *grant = &grants->items[i];
        struct stat info;
        if (!grant->own_folder && stat(grant->host, &info) < 0)
            return refuse(error, "%.400s: %s: %.400s: %s", file, key, grant->host, strerror(errno));
    }
    return 0;
}

static int check_file(const char *file, struct error *error)
{
    struct policy policy;
    policy_init(&policy);
    int status = policy_file_load(&policy, file, error);
    if (status == 0)
        status = policy_finish(&policy, false, error);
    if (status == 0)
        status = check_grants_exist(file, "filesystem.read", &policy.read, error);
    if (status == 0)
        status = check_grants_exist(file, "filesystem.write", &policy.write, error);
    policy_free(&policy);
    return status;
}

/* `problem` is NULL for a valid file. */
static void append_json_verdict(struct buffer *out, const char *file, const char *problem)
{
    json_auto_t *name = json_of_bytes(file);
    json_auto_t *message = problem ? json_of_bytes(problem) : json_null();
    json_auto_t *verdict =
        json_pack("{sO sb sO}", "file", name, "valid", !problem, "message", message);
    write_json(out, verdict);
}

static int report_check(const char *file, bool json, struct error *error)
{
    int verdict = check_file(file, error);
    auto_buffer struct buffer text = {0};
    if (json) {
        append_json_verdict(&text, file, verdict < 0 ? error->message : NULL);
    } else if (verdict == 0) {
        text_append_escaped(&text, file);
        buffer_append_text(&text, " is a valid policy\n");
    }
    int status = print_buffer(&text, error);
    return status < 0 ? status : verdict;
}

static int check(char **words, struct error *error)
{
    const char *file = NULL;
    bool json = false;
    for (bool options_ended = false; *words; words++) {
        bool is_option = !options_ended && (*words)[0] == '-';
        if (is_option && asks_for_help(*words))
            return print_check_help();
        if (is_option && strcmp(*words, "--json") == 0)
            json = true;
        else if (is_option && strcmp(*words, "--") == 0)
            options_ended = true;
        else if (is_option || file)
            return refuse(error, "unexpected '%s'; use `policy check [--json] FILE`", *words);
        else
            file = *words;
    }
    return file ? report_check(file, json, error) : refuse(error, "`policy check` needs a FILE");
}

static int print_schema_help(void)
{
    fputs("Usage: holdfast policy schema\n\n"
          "Prints the JSON Schema of a policy file, for editors and validators.\n\n"
          "Example:\n  holdfast policy schema > holdfast-policy.schema.json\n",
          stdout);
    return 0;
}

static int schema(char **words, struct error *error)
{
    for (; *words; words++) {
        if (asks_for_help(*words))
            return print_schema_help();
        if (strcmp(*words, "--json") != 0)
            return refuse(error, "unexpected '%s'; `policy schema` takes nothing", *words);
    }
    auto_buffer struct buffer text = {0};
    int status = policy_schema(&text, error);
    return status < 0 ? status : print_buffer(&text, error);
}

static const struct subcommand {
    const char *name;
    int (*run)(char **words, struct error *error);
    const char *job;
} subcommands[] = {
    {"show", show, "Print the policy that a file and flags add up to"},
    {"check", check, "Say whether a policy file is valid"},
    {"schema", schema, "Print the JSON Schema of a policy file"},
};

static int print_help(void)
{
    fputs("Usage: holdfast policy COMMAND [OPTIONS]\n\nCommands:\n", stdout);
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        printf("  %-8s %s\n", subcommands[i].name, subcommands[i].job);
    fputs("\nExample:\n  holdfast policy show --policy policy.yaml --timeout 5m\n", stdout);
    return 0;
}

static int dispatch(char **words, struct error *error)
{
    if (!words[0])
        return refuse(error, "`holdfast policy` needs a command: show, check or schema");
    if (asks_for_help(words[0]))
        return print_help();
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        if (strcmp(words[0], subcommands[i].name) == 0)
            return subcommands[i].run(words + 1, error);
    return refuse(error, "unknown command 'policy %s'; use show, check or schema", words[0]);
}

int command_policy(char **words)
{
    struct error error;
    if (dispatch(words, &error) == 0)
        return 0;
    say("%s", error.message);
    return EXIT_NOTHING_RAN;
}
