/* holdfast's private programs. They are found from its own place, never on a PATH. */
#pragma once

#include "base/error.h"

/* Both fill in PATH_MAX bytes. */
int own_program_find(char *path);

/* Looks in ../libexec/holdfast, and then beside holdfast, as in the build folder. */
int private_program_find(const char *name, char *path, struct error *error);
