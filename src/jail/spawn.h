/* Starts a command from init, which is already confined. */
#pragma once

#include <sys/types.h>

#include "jail/enclosure.h"
#include "jail/protocol.h"

/*
 * Makes the streams, sends their outer ends, and forks. `words_file` is the file of MESSAGE_START.
 * Returns the leader of a new process group, or a negative errno.
 *
 * On a terminal that leader is not the command but its parent, which leads the session, passes
 * signals on and reports for itself. The kernel lets Ctrl-Z stop only a process with such a parent.
 */
pid_t spawn_command(int channel, const struct message *request, int words_file,
                    const struct enclosure *enclosure);
