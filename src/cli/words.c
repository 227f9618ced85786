#include "cli/words.h"

#include <string.h>

#include "base/io.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/say.h"

static void print_help(const struct syntax *syntax)
{
    printf("Usage: holdfast %s\n\n%s\n\nOptions:\n", syntax->usage, syntax->summary);
    for (const struct flag *flag = syntax->flags; flag->name; flag++) {
        char label[64];
        snprintf(label, sizeof label, "%s %s", flag->name,
                 flag->placeholder ? flag->placeholder : "");
        help_print_option(stdout, label, flag->help);
    }
    printf("\nExample:\n  %s\n", syntax->example);
}

/* Returns how many words it took. */
static int take_flag(const struct syntax *syntax, char **words, struct error *error)
{
    const char *word = words[0];
    size_t length = strcspn(word, "=");
    for (const struct flag *flag = syntax->flags; flag->name; flag++) {
        if (strlen(flag->name) != length || strncmp(word, flag->name, length) != 0)
            continue;
        if (!flag->placeholder && word[length])
            return refuse(error, "%s takes no value", flag->name);
        *flag->value = !flag->placeholder ? flag->name
                       : word[length]     ? word + length + 1
                                          : words[1];
        if (!*flag->value)
            return refuse(error, "%s needs a value: %s %s", flag->name, flag->name,
                          flag->placeholder);
        return flag->placeholder && !word[length] ? 2 : 1;
    }
    return refuse(error, "unknown option '%s'. Usage: holdfast %s", word, syntax->usage);
}

static int parse(const struct syntax *syntax, char **words, struct invocation *invocation,
                 struct error *error)
{
    while (*words && strcmp(*words, "--") != 0) {
        int taken = 1;
        if ((*words)[0] == '-')
            taken = take_flag(syntax, words, error);
        else if (syntax->takes_id && !invocation->id && (*words)[0])
            invocation->id = *words;
        else
            return refuse(error, "unexpected '%s'. Usage: holdfast %s", *words, syntax->usage);
        if (taken < 0)
            return taken;
        words += taken;
    }
    invocation->paths = *words ? words + 1 : words;
    /* An empty variable in a script must not turn "these paths" into "everything". */
    if (*words && (!syntax->takes_paths || !*invocation->paths))
        return refuse(error, "%s after --. Usage: holdfast %s",
                      syntax->takes_paths ? "a path must come" : "nothing may come", syntax->usage);
    return 0;
}

int invoke(const struct syntax *syntax, char **words, subcommand *run, void *flags)
{
    for (char **word = words; *word && strcmp(*word, "--") != 0; word++) {
        if (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) {
            print_help(syntax);
            return 0;
        }
    }
    struct error error = {0};
    struct invocation invocation = {.state.fd = -1};
    int status = parse(syntax, words, &invocation, &error);
    if (status == 0)
        status = caller_identify(&invocation.caller, &error);
    if (status == 0)
        status = state_open(&invocation.state, &invocation.caller, &error);
    if (status == 0)
        status = run(&invocation, flags, &error);
    close_fd(&invocation.state.fd);
    if (status >= 0)
        return status;
    say("%s", error.message);
    return EXIT_NOTHING_RAN;
}

int print_buffer(struct buffer *text, struct error *error)
{
    if (text->failed)
        return out_of_memory(error);
    int status = write_all(STDOUT_FILENO, text->data, text->length);
    buffer_truncate(text, 0);
    return status < 0 ? fail(error, -status, "cannot write to stdout") : 0;
}

int print_json(json_t *value, struct error *error)
{
    auto_free char *dumped = value ? json_dumps(value, JSON_ENSURE_ASCII) : NULL;
    json_decref(value);
    auto_buffer struct buffer text = {.failed = !dumped};
    buffer_printf(&text, "%s\n", dumped ? dumped : "");
    return print_buffer(&text, error);
}
