/* The content of a kept file. Functions return a negative errno on failure. */
#pragma once

#include "workspace/manifest.h"

/* Writes it into an empty file, holes and all. */
int content_write(int data, const struct kept_change *change, int to);

/* Reads all `change->size` bytes into zeroed memory. */
int content_read(int data, const struct kept_change *change, char *bytes);

/* Does this open file, which has the same size, hold the same bytes? */
bool content_equals(int data, const struct kept_change *change, int file);
