/* The kernel's descriptor-based mount calls. Each returns a descriptor or 0, or a negative errno.
 */
#pragma once

#include <stdbool.h>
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

/* Adds to the attributes of an attached tree and all below it. */
int tree_restrict(int tree, uint64_t attributes);

/* Shows the owners in a detached tree through a user namespace's map. */
int tree_map_ids(int tree, int user_namespace);

/* Puts a detached tree on top of what `place` refers to. */
int tree_attach(int tree, int place);

/* A handle for tree_refresh, which works for whoever owns the tree's user namespace. */
int tree_pick(int tree);

/* Makes an overlay forget the names that it has looked up, and so see its layers as they are. */
int tree_refresh(int picked, bool is_read_only);
