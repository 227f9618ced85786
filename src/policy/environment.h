/* A policy's variables. Each name is passed or set, never both: the later word stands. */
#pragma once

#include "policy/policy.h"

enum {
    VARIABLE_NAME_MAX_BYTES = 255
};

int environment_check_name(const char *name, struct error *error);
bool environment_mentions(const struct policy *policy, const char *name);

int environment_pass(struct policy *policy, const char *name, struct error *error);

/* `assignment` is NAME=VALUE. */
int environment_set(struct policy *policy, const char *assignment, struct error *error);
