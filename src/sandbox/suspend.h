/* Job control: holdfast and its sandbox stop and go on together. */
#pragma once

#include "sandbox/watch.h"

/*
 * Stops the sandbox and this process, or its whole process group, until the shell continues it.
 * Returns the limit that ended the sandbox meanwhile, if one did.
 */
enum limit suspend(struct jail *jail, struct watch *watch, bool whole_job);

/* Just this process, or its group. SIGTSTP is blocked before and after. */
void suspend_self(bool whole_job);
