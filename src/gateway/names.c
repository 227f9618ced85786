#include "gateway/names.h"

#include <arpa/inet.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

#include "base/list.h"

/* STAND_IN_RANGE. Its lower half is left for the sandbox's own address. */
#define RANGE_START 0xc6120000U
#define RANGE_SIZE 0x20000U
#define FIRST_NAME (RANGE_START + RANGE_SIZE - NAMES_MAX - 1)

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
    return address_of_ipv4(&(uint32_t){htonl(FIRST_NAME + entry->index)});
}

struct host name_host(const struct name_entry *entry)
{
    struct host host = {0};
    snprintf(host.text, sizeof host.text, "%s", entry->text);
    return host;
}

static uint32_t number_of(const struct address *address)
{
    uint32_t number;
    memcpy(&number, address->bytes + IPV4_OFFSET, sizeof number);
    return ntohl(number);
}

bool names_own(const struct address *address)
{
    return address_is_ipv4(address) && number_of(address) - RANGE_START < RANGE_SIZE;
}

struct name_entry *names_at(const struct names *names, const struct address *address)
{
    uint32_t index = number_of(address) - FIRST_NAME;
    return address_is_ipv4(address) && index < names->count ? names->entries[index] : NULL;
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
