#include "policy/environment.h"

#include <string.h>

/* The entry for the name that `text` starts with, or NULL. Either may go on with "=VALUE". */
static char **find(const struct strings *list, const char *text)
{
    size_t length = strcspn(text, "=");
    for (size_t i = 0; i < list->count; i++) {
        const char *entry = list->items[i];
        if (strncmp(entry, text, length) == 0 && (entry[length] == '=' || !entry[length]))
            return &list->items[i];
    }
    return NULL;
}

static void forget(struct strings *list, const char *text)
{
    char **entry = find(list, text);
    if (!entry)
        return;
    free(*entry);
    size_t following = list->count - (size_t)(entry - list->items); /* the final NULL too */
    memmove(entry, entry + 1, following * sizeof *entry);
    list->count--;
}

static int replace(struct policy *policy, struct strings *list, const char *text,
                   struct error *error)
{
    forget(&policy->pass, text);
    forget(&policy->set, text);
    if (list->count == POLICY_MAX_ENTRIES)
        return refuse(error, "more than %d variables", POLICY_MAX_ENTRIES);
    return strings_add(list, text) < 0 ? out_of_memory(error) : 0;
}

static int check_name_length(size_t length, struct error *error)
{
    if (length == 0)
        return refuse(error, "a variable needs a name");
    if (length > VARIABLE_NAME_MAX_BYTES)
        return refuse(error, "a variable's name is longer than %d bytes", VARIABLE_NAME_MAX_BYTES);
    return 0;
}

int environment_check_name(const char *name, struct error *error)
{
    /* What follows the sign may be a secret, so the message stops there. */
    int length = (int)strcspn(name, "=");
    int status = check_name_length((size_t)length, error);
    if (status == 0 && name[length])
        return refuse(error,
                      "'%.*s=...' is not a name; give values in environment.set, as "
                      "NAME: VALUE",
                      length, name);
    return status;
}

bool environment_mentions(const struct policy *policy, const char *name)
{
    return find(&policy->pass, name) || find(&policy->set, name);
}

int environment_pass(struct policy *policy, const char *name, struct error *error)
{
    int status = environment_check_name(name, error);
    return status < 0 ? status : replace(policy, &policy->pass, name, error);
}

int environment_set(struct policy *policy, const char *assignment, struct error *error)
{
    size_t length = strcspn(assignment, "=");
    if (!assignment[length])
        return refuse(error, "expected NAME=VALUE");
    int status = check_name_length(length, error);
    return status < 0 ? status : replace(policy, &policy->set, assignment, error);
}
