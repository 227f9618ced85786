/* Collects a run's /output into a host folder. */
#pragma once

#include "sandbox/sandbox.h"

/* Before the run: makes the folder, and notes its real path. */
int outputs_prepare(struct sandbox *sandbox, struct error *error);

int outputs_collect(struct sandbox *sandbox, struct error *error);
