/*
 * Folders that last only as long as the process that made them: cgroups and scratch space.
 * The maker holds a lock on the folder, so one that is not locked was left by a kill.
 */
#pragma once

/* Makes and locks a folder. Returns the descriptor that holds the lock, or a negative errno. */
int lease_take(int parent, const char *name, unsigned mode);

/* The same for a folder that exists. It does not wait for another holder. */
int lease_adopt(int parent, const char *name);

/* Calls `remove` for each folder that has this prefix and whose maker is gone. */
void lease_sweep(int parent, const char *prefix, int (*remove)(int parent, const char *name));
