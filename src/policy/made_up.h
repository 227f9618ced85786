/*
 * The addresses that stand for names inside a sandbox. The names that rules spell out come first,
 * in an order that the sandbox's /etc/hosts and the gateway both work out, which spares those a
 * lookup.
 */
#pragma once

#include "base/list.h"
#include "policy/network.h"

enum {
    MADE_UP_COUNT = 65536
};

struct address made_up_address(uint32_t index);

/* MADE_UP_COUNT or more for any other address. */
uint32_t made_up_index(const struct address *address);

/* Adds the names that have the first addresses. Returns 0 or -ENOMEM. */
int made_up_list_names(const struct network_policy *network, struct strings *names);
