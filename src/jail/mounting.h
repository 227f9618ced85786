/* The kernel's descriptor-based mount calls. Each returns a descriptor or 0, or a negative errno.
 */
#pragma once

#include <stdint.h>
#include <sys/mount.h>

#ifndef FSOPEN_CLOEXEC /* glibc before 2.36 */
#include <linux/mount.h>
#endif

#define HARMLESS (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define READ_ONLY (HARMLESS | MOUNT_ATTR_RDONLY)

/* A detached copy of the mounts at and below FOLDER/PATH, each with these attributes. */
int tree_clone(int folder, const char *path, uint64_t attributes);

/* A new, detached file system. `options` holds "name" or "name=value", and ends with NULL. */
int tree_create(const char *type, const char *const *options, uint64_t attributes);

/* Shows the owners in a detached tree through a user namespace's map. */
int tree_map_ids(int tree, int user_namespace);

/* Puts a detached tree on top of what `place` refers to. */
int tree_attach(int tree, int place);
