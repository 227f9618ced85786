/*
 * A policy's secrets. Text that is not a valid name or source may be the value itself, put there
 * by mistake, so no message repeats it.
 */
#pragma once

#include "policy/paths.h"

#define SECRET_NAME_PATTERN "[A-Za-z_][A-Za-z0-9_]*"
#define NO_SECRET_VALUES "a policy never holds a secret's value"

int secret_check_name(const char *name, struct error *error);

/* NULL if there is none. */
struct secret *secrets_find(const struct secrets *secrets, const char *name);

/* Like secrets_add, with the two parts apart. */
int secrets_add_host(struct secrets *secrets, const char *name, const char *host,
                     struct error *error);

/* `text` is env:NAME or file:PATH. */
int secret_set_source(struct secret *secret, const char *text, const struct origin *origin,
                      struct error *error);

/* Appends what secret_set_source reads as this source, from any origin. */
void secret_spell_source(struct buffer *out, const struct secret *secret);

/* Refuses a variable that would take a stand-in's place, or bring the real value inside. */
int secrets_check_environment(const struct policy *policy, struct error *error);

void secrets_free(struct secrets *secrets);
