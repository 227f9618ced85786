/* Would a policy allow this? The verdicts come from the view and the gateway's decisions. */
#pragma once

#include <jansson.h>

#include "view/explain.h"

/* Each returns {allowed, target, reason, rule, fix}, or NULL with an error. */
json_t *answer_for_path(const struct view *view, enum access access, const char *path,
                        struct error *error);

/* [METHOD ]HOST[:PORT][/PATH], or a URL in the place of the host. */
json_t *answer_for_destination(const struct policy *policy, const char *text, struct error *error);
