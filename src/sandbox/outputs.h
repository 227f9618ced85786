/*
 * Collects /output into a host folder. The files are kept as a set of changes and then applied, so
 * the same rules hold as for `apply`, and what may not be collected yet waits in the store.
 */
#pragma once

#include "sandbox/sandbox.h"

/* Before the run: makes the folder, and notes its real path. */
int outputs_prepare(struct sandbox *sandbox, struct error *error);

int outputs_collect(struct sandbox *sandbox, struct error *error);
