/* Writes a mount's patches into a folder of holdfast's own. */
#pragma once

#include "jail/plan.h"

/* Folders on the way take the mode of their twins in the mount's source, if it has one. */
int patches_write(const struct mount *mount, int folder);

/*
 * The same for a folder that commands have had their hands on. It follows no link, keeps a file
 * that they have edited, and moves aside what is of the wrong kind.
 */
int patches_restore(const struct mount *mount, int folder);
