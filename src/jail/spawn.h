/* Starts a command from init, which is already confined. */
#pragma once

#include <sys/types.h>

#include "jail/enclosure.h"
#include "jail/protocol.h"

/*
 * Makes the streams, sends their outer ends, and forks. `words_file` is the file of MESSAGE_START.
 * Returns the leader of a new process group, or a negative errno. That is the command, or the
 * process of leader.h.
 */
pid_t spawn_command(int channel, const struct message *request, int words_file,
                    const struct plan *plan, struct enclosure *enclosure);
