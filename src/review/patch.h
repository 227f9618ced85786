/* Writes one change in the format of `git diff --binary`. */
#pragma once

#include "review/versions.h"

struct patch_style {
    bool for_person; /* control characters are spelt out, and binary data is only described */
    bool colour;
    bool commented; /* each line starts with "# ", so that `git apply` passes over it */
};

/*
 * No style lets a control character through. Where a patch for git would need one, the change is
 * written as binary data, after a commented copy for people.
 */
void patch_append(struct buffer *out, const char *path, const struct versions *versions,
                  struct patch_style style);

/* A line for people that `git apply` passes over. */
void patch_append_note(struct buffer *out, struct patch_style style, const char *format, ...)
    PRINTF_LIKE(3, 4);
