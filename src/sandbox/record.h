/* What a run writes to the audit record: facts and digests, and none of its code or output. */
#pragma once

#include "sandbox/sandbox.h"

/* The command is sent only after this has succeeded. */
int record_start(const struct sandbox *sandbox, struct error *error);

/* The same for one command of a lasting sandbox. */
int record_command(const struct state *state, const struct sandbox_request *request,
                   const struct result *result, struct error *error);

/* What was refused and reached while no command ran. */
int record_background(const struct state *state, const struct result *result, struct error *error);

/* An event of a lasting sandbox's change to this policy. */
int record_grant(const struct state *state, const char *event, const char *id,
                 const struct policy *policy, struct error *error);

/* A run's denials, limits, what was collected, and its last line. `request` may lack a policy. */
int record_end(const struct state *state, const struct sandbox_request *request,
               const struct result *result, struct error *error);
