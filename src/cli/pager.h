/* Sends stdout through the user's pager, if it is a terminal. */
#pragma once

#include <sys/types.h>

/* Returns what pager_finish needs. Without a pager, stdout stays as it is. */
pid_t pager_start(void);

/* Waits until the reader has left the pager. */
void pager_finish(pid_t pager);
