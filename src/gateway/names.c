#include "gateway/names.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

static int compare_text(const void *left, const void *right)
{
    return strcmp(left, right);
}

struct name_entry *names_enter(struct names *names, const struct host *host)
{
    char **known = tfind(host->text, &names->tree, compare_text);
    if (known)
        return (struct name_entry *)(*known - offsetof(struct name_entry, text));
    struct name_entry **entries =
        names->count < NAMES_MAX
            ? array_grow(names->entries, names->count, sizeof(struct name_entry *))
            : NULL;
    if (!entries)
        return NULL;
    names->entries = entries;
    size_t size = strlen(host->text) + 1;
    struct name_entry *entry = calloc(1, sizeof *entry + size);
    if (!entry || !tsearch(memcpy(entry->text, host->text, size), &names->tree, compare_text)) {
        free(entry);
        return NULL;
    }
    entry->index = (uint32_t)names->count;
    return entries[names->count++] = entry;
}

struct address name_address(const struct name_entry *entry)
{
    return made_up_address(entry->index);
}

struct host name_host(const struct name_entry *entry)
{
    struct host host = {0};
    snprintf(host.text, sizeof host.text, "%s", entry->text);
    return host;
}

bool names_own(const struct address *address)
{
    return address_is_in(address, MADE_UP_RANGE);
}

struct name_entry *names_at(const struct names *names, const struct address *address)
{
    uint32_t index = made_up_index(address);
    return index < names->count ? names->entries[index] : NULL;
}

int names_enter_listed(struct names *names, const struct network_policy *network)
{
    auto_strings struct strings listed = {0};
    int status = made_up_list_names(network, &listed);
    for (size_t i = 0; status == 0 && i < listed.count; i++) {
        struct host host = {0};
        snprintf(host.text, sizeof host.text, "%s", listed.items[i]);
        status = names_enter(names, &host) ? 0 : -ENOMEM;
    }
    return status;
}

static void keep(void *text)
{
    (void)text;
}

void names_free(struct names *names)
{
    tdestroy(names->tree, keep);
    for (size_t i = 0; i < names->count; i++)
        free(names->entries[i]);
    free(names->entries);
    *names = (struct names){0};
}
