/*
 * The addresses that stand for names inside the sandbox. Each name keeps its address for good, so
 * the address that a program dials tells which name it meant.
 */
#pragma once

#include "policy/made_up.h"

enum {
    NAMES_MAX = MADE_UP_COUNT
};

struct name_entry {
    uint32_t index;
    uint32_t lookups;
    bool was_dialled;
    char text[];
};

struct names {
    struct name_entry **entries; /* in the order of their addresses */
    size_t count;
    void *tree;
};

/* First of all: the names that the sandbox's /etc/hosts has. Returns 0 or -ENOMEM. */
int names_enter_listed(struct names *names, const struct network_policy *network);

/* Finds or adds. Returns NULL if there is no room. */
struct name_entry *names_enter(struct names *names, const struct host *host);

struct address name_address(const struct name_entry *entry);
struct host name_host(const struct name_entry *entry);

/* Is it in MADE_UP_RANGE? */
bool names_own(const struct address *address);

/* NULL if no name has this address. */
struct name_entry *names_at(const struct names *names, const struct address *address);

void names_free(struct names *names);
