/*
 * Files that an unprivileged overlay cannot copy up: those whose owner or group is not the
 * command's. Where the caller could change them, the sandbox needs copies that the command owns.
 */
#pragma once

#include <sys/stat.h>

#include "host/caller.h"

struct ownership {
    struct identity owner; /* on disk, of the files that are the command's own */
    bool is_root;          /* the caller may change anything */
};

bool needs_stand_in(const struct ownership *ownership, int folder, const char *name,
                    const struct stat *info);

/* Looks for such a file among a fixed number of entries, from the top down, so its cost is bounded.
 */
bool survey_finds_foreign(const struct ownership *ownership, int project);
