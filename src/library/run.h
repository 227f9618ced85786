/* The calls that need no sandbox's handle, and what named sandboxes share with them. */
#pragma once

#include "library/call.h"

void run_add_code(struct call *call, const char *language, const char *code);
