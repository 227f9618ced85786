/* The layout of option lists in --help. */
#pragma once

#include <stdio.h>

#include "policy/field.h"

/* One entry: the option on the left, its text wrapped on the right. */
void help_print_option(FILE *out, const char *label, const char *text);

/* The entry for a field's flag, with its default. */
void help_print_field(FILE *out, const struct field *field);
