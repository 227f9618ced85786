/* After a failure, points out what the sandbox kept from the command, and how to permit it. */
#pragma once

#include "sandbox/result.h"
#include "view/view.h"

void hints_add(struct result *result, const struct view *view, char *const *arguments,
               const char *last_words);
