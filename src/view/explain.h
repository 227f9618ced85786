/* Says what a view lets a command do with a path, and why. It opens nothing that it speaks of. */
#pragma once

#include "view/view.h"

enum access {
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_START, /* a name without a slash is looked for on the command's PATH */
};

enum barrier {
    BARRIER_NONE,
    BARRIER_OUTSIDE,
    BARRIER_HIDDEN,
    BARRIER_READ_ONLY,
    BARRIER_GUARDED,
    BARRIER_UNLISTED,
    /* These are no doing of the policy. */
    BARRIER_PERMISSIONS,
    BARRIER_BAD_PATH,
};

struct explanation {
    enum barrier barrier;
    bool exists;                 /* in the sandbox, or on the host if it is kept out */
    bool is_granted;             /* the policy asked for what shows it */
    char path[PATH_MAX];         /* what was judged in the end, such as a script's interpreter */
    char rule[PATH_MAX + 64];    /* that decided */
    const char *reason;          /* a clause, with the path as its subject */
    const struct secret *secret; /* that it holds, or NULL */
    char grant[2 * PATH_MAX];    /* the narrowest value of a flag that would allow it, or "" */
    char fix[4 * PATH_MAX];      /* the flags, quoted for a shell, or "" */
};

void view_explain(const struct view *view, enum access access, const char *path,
                  struct explanation *why);

/* What commands.allow must have for a program to start by this path, in PATH_MAX bytes. */
void view_name_program(const struct view *view, const char *path, char *entry);
