/* holdfast's private programs. They are found from its own place, never on a PATH. */
#pragma once

#include "base/error.h"

/* Fills in PATH_MAX bytes: the program beside holdfast, or in ../libexec/holdfast. */
int private_program_find(const char *name, char *path, struct error *error);
