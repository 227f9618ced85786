/* MCP on stdin and stdout. Each tool call gets a process, so the next message is always heard. */
#pragma once

#include "mcp/tools.h"

/* Takes over the signals. Returns 0 at the end of stdin, or 128 plus the signal that ended it. */
int mcp_serve_stdio(const struct workplace *workplace, struct error *error);
