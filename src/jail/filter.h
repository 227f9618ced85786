/* Loads the system-call filter that filter_compiler.c describes. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>

/* Renames need init's help only where there is a copy-on-write folder. */
struct sock_fprog filter_program(bool watch_renames);

/* Returns the listener for the calls that the filter does not allow, or a negative errno. */
int filter_load(bool watch_renames);
