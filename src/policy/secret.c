#include "policy/secret.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "policy/environment.h"
#include "policy/rule.h"

static const char from_variable[] = "env:", from_file[] = "file:";

static bool is_variable_name(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return !text[length] && length > 0 && length <= VARIABLE_NAME_MAX_BYTES &&
           !isdigit((unsigned char)text[0]);
}

int secret_check_name(const char *name, struct error *error)
{
    if (strchr(name, '='))
        return refuse(error, NO_SECRET_VALUES "; export it as a variable, and give --secret "
                                              "NAME@HOST");
    if (!is_variable_name(name))
        return refuse(error, "a secret's name must be that of a variable, such as API_TOKEN");
    return 0;
}

struct secret *secrets_find(const struct secrets *secrets, const char *name)
{
    for (size_t i = 0; i < secrets->count; i++)
        if (strcmp(secrets->items[i].name, name) == 0)
            return &secrets->items[i];
    return NULL;
}

static void secret_free(struct secret *secret)
{
    free(secret->name);
    rules_free(&secret->hosts);
    free(secret->variable);
    free(secret->file);
}

static int add_new(struct secrets *secrets, const char *name, struct rule *host,
                   struct error *error)
{
    if (secrets->count == SECRETS_MAX)
        return refuse(error, "more than %d secrets", SECRETS_MAX);
    struct secret *items = array_grow(secrets->items, secrets->count, sizeof *items);
    if (!items)
        return out_of_memory(error);
    secrets->items = items;

    struct secret secret = {.name = strdup(name), .variable = strdup(name)};
    int status = secret.name && secret.variable ? rules_take(&secret.hosts, host, error)
                                                : out_of_memory(error);
    if (status < 0)
        secret_free(&secret);
    else
        items[secrets->count++] = secret;
    return status;
}

int secrets_add_host(struct secrets *secrets, const char *name, const char *host,
                     struct error *error)
{
    auto_rule struct rule rule = {0};
    int status = secret_check_name(name, error);
    if (status == 0)
        status = rule_parse(&rule, host, error);
    if (status < 0)
        return status;
    if (rule_judges_requests(&rule))
        return refuse(error, "a secret's host takes no methods or path; narrow it with --allow");
    struct secret *secret = secrets_find(secrets, name);
    return secret ? rules_take(&secret->hosts, &rule, error) : add_new(secrets, name, &rule, error);
}

int secrets_add(struct secrets *secrets, const char *text, struct error *error)
{
    /* With a sign anywhere, as in NAME@HOST=VALUE, all of the text is refused as a name. */
    size_t length = strchr(text, '=') ? strlen(text) : strcspn(text, "@");
    auto_free char *name = strndup(text, length);
    if (!name)
        return out_of_memory(error);
    if (text[length])
        return secrets_add_host(secrets, name, text + length + 1, error);
    int status = secret_check_name(name, error);
    return status < 0 ? status : refuse(error, "a secret needs a host: NAME@HOST[:PORT]");
}

/* `slot` is the secret's variable or its file. */
static int replace_source(struct secret *secret, char **slot, const char *text, struct error *error)
{
    char *copy = strdup(text);
    if (!copy)
        return out_of_memory(error);
    free(move_string(&secret->variable));
    free(move_string(&secret->file));
    *slot = copy;
    return 0;
}

int secret_set_source(struct secret *secret, const char *text, const struct origin *origin,
                      struct error *error)
{
    if (starts_with(text, from_variable) && is_variable_name(text + strlen(from_variable)))
        return replace_source(secret, &secret->variable, text + strlen(from_variable), error);
    if (!starts_with(text, from_file))
        return refuse(error, "expected env:NAME or file:PATH; " NO_SECRET_VALUES);
    char path[PATH_MAX];
    int status = origin_resolve(path, text + strlen(from_file), origin, error);
    return status < 0 ? status : replace_source(secret, &secret->file, path, error);
}

void secret_spell_source(struct buffer *out, const struct secret *secret)
{
    buffer_append_text(out, secret->file ? from_file : from_variable);
    buffer_append_text(out, secret->file ? secret->file : secret->variable);
}

int secrets_check_environment(const struct policy *policy, struct error *error)
{
    const struct secrets *secrets = &policy->network.secrets;
    for (size_t i = 0; i < secrets->count; i++) {
        const struct secret *secret = &secrets->items[i];
        if (environment_mentions(policy, secret->name))
            return refuse(error,
                          "%s is a secret, so the command gets a stand-in for it; take it out of "
                          "--env and 'environment'",
                          secret->name);
        if (secret->variable && strings_contain(&policy->pass, secret->variable))
            return refuse(error,
                          "%s holds the secret %s, which the command must not see; take it out "
                          "of --env and 'environment.pass'",
                          secret->variable, secret->name);
    }
    return 0;
}

void secrets_free(struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++)
        secret_free(&secrets->items[i]);
    free(secrets->items);
    *secrets = (struct secrets){0};
}
