/* Says what a command's ending means: status, cause, message, exit code and usage. */
#pragma once

#include "sandbox/ending.h"
#include "sandbox/relay.h"
#include "view/view.h"

struct evidence {
    struct result *result;
    struct ending ending;
    const struct watch *watch; /* with the hits and limits of this command */
    const struct testimony *testimony;
    const struct view *view;
    char *const *arguments;
};

/* All but the usage. The command has ended, and the result has its denials. */
void verdict_give(const struct evidence *self);

/* That of a whole sandbox, which has ended. */
void verdict_note_usage(struct result *result, const struct watch *watch);

/* Fills in how each limit and layer is enforced. */
void verdict_note_enforcement(struct result *result, const struct watch *watch,
                              const struct view *view);

/* The caller sent this signal. */
void verdict_cancel(struct result *result, int number);

/* The supervisor failed after it had sent the command, so it cannot say that nothing ran. */
void verdict_cut_short(struct result *result, const struct error *error);
