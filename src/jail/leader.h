/*
 * The parent of a command that has a terminal or is tended. It leads the session, passes signals
 * on and reports for itself. The kernel lets Ctrl-Z stop only a process with such a parent.
 *
 * For a tended command it also adopts the orphans, so all that the command starts can be ended
 * apart from the rest of the sandbox. If the command exits by itself, those go to init and run on.
 */
#pragma once

#include "jail/launch.h"

_Noreturn void leader_main(struct launch *launch);

/* In init. A `leader` of 0 has gone already. Insisting kills it, in case it has been stopped. */
void leader_order_end(pid_t leader, bool insist);

/* In init, after a leader was killed: kills what is left of its session. */
void leader_end_orphans(pid_t leader);
