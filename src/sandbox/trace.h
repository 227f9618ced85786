/* Turns what init observes into denials: only what the policy stood in the way of. */
#pragma once

#include "jail/protocol.h"
#include "sandbox/result.h"
#include "view/view.h"

void trace_note(struct result *result, const struct view *view, const struct message *message);

/* Once the counts are final. */
void trace_add_notices(struct result *result);
