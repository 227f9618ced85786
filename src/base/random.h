/* Randomness from the kernel. */
#pragma once

#include <stddef.h>

/* Writes `length` lower-case letters and digits, and a NUL. Returns 0 or a negative errno. */
int random_word(char *word, size_t length);
