/* What `eval` shows a person beyond the code's own output. */
#pragma once

#include <jansson.h>

#include "cli/options.h"

/* Prints the findings, the value and the error, and saves the charts. Negative if one was lost. */
int notebook_show(const struct options *options, const json_t *result);
