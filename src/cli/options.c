/*
 * The words are read twice. The first pass finds the policy file and how to report; the second
 * lays the flags over that file, wherever they stood.
 */
#include "cli/options.h"

#include <string.h>

#include "base/path.h"
#include "cli/policy_file.h"
#include "policy/assign.h"
#include "policy/nearest.h"

enum {
    TASK_ID_MAX = 256
};

enum action {
    ACTION_POLICY,
    ACTION_DISCARD,
    ACTION_INPUT,
    ACTION_OUTPUT,
    ACTION_OVERWRITE,
    ACTION_TASK_ID,
    ACTION_JSON,
    ACTION_RESULT,
    ACTION_QUIET,
    ACTION_HELP,
    ACTION_PLANNED,
};

/* The flags that have no policy key of their own. */
static const struct control {
    const char *flag;
    const char *letter;
    const char *placeholder; /* NULL: it takes no value */
    enum action action;
    const char *help;
} controls[] = {
    {"rm", NULL, NULL, ACTION_DISCARD, "Short for --workdir discard"},
    {"policy", NULL, "FILE", ACTION_POLICY,
     "Start from this JSON or YAML policy. Flags add to its lists and replace its other values"},
    {"input", NULL, "PATH", ACTION_INPUT,
     "Show this file or folder read-only in /input, under its own name"},
    {"output", NULL, "DIR", ACTION_OUTPUT,
     "Collect the plain files and folders of /output into DIR, which is made if need be"},
    {"overwrite", NULL, NULL, ACTION_OVERWRITE, "Let --output replace files that exist"},
    {"task-id", NULL, "ID", ACTION_TASK_ID, "Label the run in the audit record"},
    {"json", NULL, NULL, ACTION_JSON, "Print the outcome as one JSON object"},
    {"result", NULL, "FILE", ACTION_RESULT,
     "Write a run's result to FILE as JSON, and let the command's output pass"},
    {"quiet", "-q", NULL, ACTION_QUIET, "Leave out holdfast's own notices"},
    {"help", "-h", NULL, ACTION_HELP, "Show this help"},
    {"trace", NULL, NULL, ACTION_PLANNED, NULL},
};

/* One option as it was typed. It is a control, a field, or neither. */
struct option {
    char name[64]; /* with its dashes; cut if it is too long to be valid */
    const char *value;
    const struct control *control;
    const struct field *field;
};

static const struct control *find_control(const char *name)
{
    for (const struct control *control = controls; control < controls + COUNT_OF(controls);
         control++) {
        if (starts_with(name, "--") && strcmp(name + 2, control->flag) == 0)
            return control;
        if (control->letter && strcmp(name, control->letter) == 0)
            return control;
    }
    return NULL;
}

static bool is_option(const char *word)
{
    return word && word[0] == '-' && word[1] && strcmp(word, "--") != 0;
}

/*
 * Reads the option at words[0] and returns the words after it. An unknown one is taken to have a
 * value, so that a --json beyond it is still seen. No value is taken from a word like "--json".
 */
static char **read_option(char **words, struct option *option)
{
    const char *word = *words++;
    size_t length = strcspn(word, "=");
    *option = (struct option){.value = word[length] ? word + length + 1 : NULL};
    memcpy(option->name, word, length < sizeof option->name ? length : sizeof option->name - 1);

    option->control = find_control(option->name);
    bool takes_value = !option->control || option->control->placeholder;
    if (takes_value && !option->value && *words && !starts_with(*words, "--") &&
        !find_control(*words))
        option->value = *words++;
    if (starts_with(option->name, "--"))
        option->field = field_by_flag(option->name + 2, option->value);
    return words;
}

static int refuse_unknown(const char *name, struct error *error)
{
    const char *typed = name + strspn(name, "-");
    struct nearest nearest = {0};
    for (const struct field *field = fields; field->kind; field++) {
        if (!field->flag || field_is_planned(field))
            continue;
        nearest_offer(&nearest, field->flag, name_distance(typed, field->flag));
        nearest_offer(&nearest, field->flag, name_distance(typed, field_name(field)) + 1);
    }
    for (size_t i = 0; i < COUNT_OF(controls); i++)
        if (controls[i].action != ACTION_PLANNED)
            nearest_offer(&nearest, controls[i].flag, name_distance(typed, controls[i].flag));
    return refuse(error, "unknown option '%s'; the nearest valid one is --%s", name,
                  nearest.answer);
}

static int check_option(const struct option *option, struct error *error)
{
    const struct control *control = option->control;
    if (!control && !option->field)
        return refuse_unknown(option->name, error);
    if (control ? control->action == ACTION_PLANNED : field_is_planned(option->field))
        return refuse(error, "%s: " NOT_AVAILABLE, option->name);
    const char *placeholder = control ? control->placeholder : option->field->placeholder;
    if (placeholder && (!option->value || !option->value[0]))
        return refuse(error, "%s needs a value: %s %s", option->name, option->name, placeholder);
    if (!placeholder && option->value)
        return refuse(error, "%s takes no value", option->name);
    return 0;
}

static int apply_control(struct options *options, const struct option *option, struct error *error)
{
    enum action action = option->control->action;
    if (action == ACTION_POLICY && options->policy_file)
        return refuse(error, "--policy is given twice; use one file, with flags on top");
    if (action == ACTION_POLICY)
        options->policy_file = option->value;
    if (action == ACTION_RESULT)
        options->result_file = option->value;
    if (action == ACTION_OUTPUT && options->output_folder)
        return refuse(error, "--output is given twice; /output is collected into one folder");
    if (action == ACTION_OUTPUT)
        options->output_folder = option->value;
    if (action == ACTION_TASK_ID && strlen(option->value) > TASK_ID_MAX)
        return refuse(error, "--task-id takes at most %d bytes", TASK_ID_MAX);
    if (action == ACTION_TASK_ID)
        options->task_id = option->value;
    options->overwrite |= action == ACTION_OVERWRITE;
    options->json |= action == ACTION_JSON;
    options->quiet |= action == ACTION_QUIET;
    options->help |= action == ACTION_HELP;
    return 0;
}

/* Reads on after a fault, since a later option may say how to report it. The first one is kept. */
static int read_controls(struct options *options, char **words, struct error *error)
{
    int first_status = 0;
    while (is_option(*words)) {
        struct option option;
        struct error later_error;
        struct error *report = first_status < 0 ? &later_error : error;
        words = read_option(words, &option);
        int status = check_option(&option, report);
        if (status == 0 && option.control)
            status = apply_control(options, &option, report);
        options->insist_on_workdir |= strcmp(option.name, "--workdir") == 0;
        if (first_status == 0)
            first_status = status;
    }
    options->operands = *words && strcmp(*words, "--") == 0 ? words + 1 : words;
    return first_status;
}

/* An input is a read grant whose place is chosen for it. */
static int add_input(struct policy *policy, const char *text, struct error *error)
{
    struct origin origin;
    origin_of_caller(&origin);
    char host[PATH_MAX];
    char inside[PATH_MAX];
    bool in_home = path_within(text, "~");
    if (path_clean(host, in_home ? origin.home : origin.folder,
                   in_home ? path_below(text, "~") : text) < 0 ||
        path_join(inside, "/input", path_last(host)) < 0)
        return refuse(error, "the path is too long");
    for (size_t i = 0; i < policy->read.count; i++) {
        const struct grant *other = &policy->read.items[i];
        if (other->inside && strcmp(other->inside, inside) == 0 && strcmp(other->host, host) != 0)
            return refuse(
                error,
                "%s and %s would both be %s. Give one another name with --read PATH:/input/NAME",
                other->host, host, inside);
    }
    auto_buffer struct buffer grant = {0};
    buffer_printf(&grant, "%s:%s", host, inside);
    return grant.failed
               ? out_of_memory(error)
               : policy_assign(policy, field_by_key("filesystem.read"), grant.data, &origin, error);
}

static int apply_flag(struct policy *policy, const struct option *option, struct error *error)
{
    if (option->control && option->control->action == ACTION_DISCARD)
        return policy_assign(policy, field_by_key("filesystem.workdir"), "discard", NULL, error);
    if (option->control && option->control->action == ACTION_INPUT)
        return add_input(policy, option->value, error);
    if (!option->field)
        return 0;
    if (!field_holds_paths(option->field))
        return policy_assign(policy, option->field, option->value, NULL, error);
    struct origin origin;
    origin_of_caller(&origin);
    return policy_assign(policy, option->field, option->value, &origin, error);
}

static int apply_flags(struct policy *policy, char **words, struct error *error)
{
    while (is_option(*words)) {
        struct option option;
        words = read_option(words, &option);
        if (apply_flag(policy, &option, error) < 0)
            return error_prefix(error, "%s", option.name);
    }
    return 0;
}

int options_parse(struct options *options, char **words, struct error *error)
{
    *options = (struct options){0};
    policy_init(&options->policy);
    int status = read_controls(options, words, error);
    if (options->help)
        return policy_finish(&options->policy, false, error);
    if (status == 0 && options->overwrite && !options->output_folder)
        status = refuse(error, "--overwrite needs --output DIR");
    if (status == 0 && options->policy_file)
        status = policy_file_load(&options->policy, options->policy_file, error);
    if (status == 0)
        status = apply_flags(&options->policy, words, error);
    if (status < 0)
        return status;
    return policy_finish(&options->policy, isatty(STDIN_FILENO) && isatty(STDOUT_FILENO), error);
}

static bool is_offered(enum action action, bool runs)
{
    bool is_about_a_run = action == ACTION_OUTPUT || action == ACTION_OVERWRITE ||
                          action == ACTION_RESULT || action == ACTION_TASK_ID;
    return action != ACTION_PLANNED && (runs || !is_about_a_run);
}

void options_each(bool runs, option_visitor *visit, void *context)
{
    for (const struct field *field = fields; field->kind; field++)
        if (field->flag && !field_is_planned(field))
            help_visit_field(field, visit, context);
    for (const struct control *control = controls; control < controls + COUNT_OF(controls);
         control++)
        if (is_offered(control->action, runs))
            visit(&(struct option_help){control->flag, control->letter, control->placeholder, NULL,
                                        control->help},
                  context);
}

void options_free(struct options *options)
{
    policy_free(&options->policy);
}
