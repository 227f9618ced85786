/* An option as people are told of it, and its layout in --help. */
#pragma once

#include <stdio.h>

#include "policy/field.h"

/* The strings last until the visitor returns. */
struct option_help {
    const char *flag;           /* without its dashes */
    const char *letter;         /* with its dash; may be NULL */
    const char *placeholder;    /* NULL: it takes no value */
    const char *const *choices; /* may be NULL */
    const char *text;
};

typedef void option_visitor(const struct option_help *option, void *context);

/* Visits a field's flag. The text ends with its default. */
void help_visit_field(const struct field *field, option_visitor *visit, void *context);

/* Prints one entry on a FILE: the option on the left, its text wrapped on the right. */
option_visitor help_print_option;
