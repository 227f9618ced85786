/* Says what a command's ending means: status, cause, message, exit code and usage. */
#pragma once

#include "sandbox/supervise.h"
#include "view/view.h"

/* The sandbox must have ended. `program` is the command's first word. */
void verdict_give(const struct supervision *supervision, const char *program);

/* Fills in how each limit and layer is enforced. */
void verdict_note_enforcement(struct result *result, const struct watch *watch,
                              const struct view *view);
