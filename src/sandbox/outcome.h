/* A finished result as the front ends get it, from this process or from a sandbox's supervisor. */
#pragma once

#include "interpreter/reply.h"
#include "sandbox/result.h"

struct outcome {
    json_t *result; /* NULL without memory */
    int exit_code;
    bool self_evident;
    bool state_kept;
};

#define auto_outcome __attribute__((cleanup(outcome_free)))

struct outcome outcome_of(const struct result *result);

/* Nothing ran, because of this error. `id` may be NULL. */
struct outcome outcome_of_error(const char *id, const struct error *error);

/* Adds the fields of `eval`. */
void outcome_add_reply(struct outcome *outcome, const struct reply *reply);

/* Puts these before the notices that it has. */
void outcome_add_notices(struct outcome *outcome, const struct strings *notices);

/* Is this the value of a field such as "status"? */
bool outcome_is(const struct outcome *outcome, const char *field, const char *value);

bool outcome_ran_nothing(const struct outcome *outcome);

void outcome_free(struct outcome *outcome);
