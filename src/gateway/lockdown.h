/*
 * The gateway confines itself before it reads a byte from either side. Whoever took it over would
 * have its sandbox's secrets and the host's network, but no file, program or process of the host.
 */
#pragma once

#include "gateway/gateway.h"

/* Before it reads its secrets: no core dump, no tracing, and nothing of the caller's kept open. */
int lockdown_begin(struct error *error);

int lockdown_finish(struct gateway *gateway, struct error *error);
