/* The host paths that nobody should grant without thinking. Only names are read, never content. */
#pragma once

#include "host/caller.h"

/* Below a home. Ends with NULL. */
extern const char *const credential_places[];

/* Each gives a clause with the path as its subject, or NULL. The path is clean and absolute. */
const char *caution_of_reading(const struct caller *caller, const char *path);

/* Only what writing adds: would the host later run what is written there? */
const char *caution_of_writing(const struct caller *caller, const char *path);

/* Does the name of a variable say that it holds a credential? */
bool names_credential(const char *variable);
