/* Where a sandbox's writes go, and how each copy-on-write folder is provided. */
#pragma once

#include "view/view.h"
#include "workspace/store.h"

enum {
    LAYERS_MAX = 2
}; /* the project, and a linked worktree's repository */

struct storage {
    const struct state *state;
    const char *id;
    int lease; /* the run's folder in the state folder, or -1 while it needs none */
    char lease_path[PATH_MAX];
    struct layer layers[LAYERS_MAX];
    struct mount *mounts[LAYERS_MAX];
    struct inventory inventories[LAYERS_MAX];
    size_t layer_count;
    uint64_t own_bytes; /* that the whole copies take, and that do not count as the command's */
};

/* Where scratch space on disk will be, in PATH_MAX bytes. */
int storage_place(const struct state *state, const char *id, char *path);

/* Completes the view's plan with scratch space, copies and stand-ins. Call storage_free either way.
 */
int storage_prepare(struct storage *storage, struct view *view, const char *id, bool with_stand_ins,
                    struct error *error);

/* Does a short look find files that the overlays as prepared could not change? */
bool storage_lacks_stand_ins(const struct storage *storage, const struct caller *caller);

/* Saves changes in the store. */
int storage_keep(struct storage *storage, const struct change_set *set, struct error *error);

/* Notes the mounts that lie in a layer, which the command saw at `inside`. */
int layer_note_covered(struct layer *layer, const struct plan *plan, const char *inside);

/* Opens both sides of each layer, once the sandbox has ended. */
int storage_open_layers(struct storage *storage, int scratch, struct error *error);

void storage_free(struct storage *storage);
