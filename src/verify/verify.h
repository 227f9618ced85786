/* Proves a policy on this machine, by probes that run under it. docs/verify.md lists them. */
#pragma once

#include "verify/checklist.h"
#include "view/view.h"

/* `view` is the policy's preview. Returns 0 if the list is complete, whatever it says. */
int verify(const struct view *view, struct checklist *list, struct error *error);
