/* Where a sandbox's writes go, and how each copy-on-write folder is provided. */
#pragma once

#include "view/view.h"
#include "workspace/store.h"

enum {
    LAYERS_MAX = 2
}; /* the project, and a linked worktree's repository */

/* The files of a sandbox that outlasts its supervisor. workspace/layers.h has their form. */
struct lasting {
    const char *files;           /* the id of its own */
    const struct strings *bases; /* those of the ones beneath, the newest first */
    const char *changed_folder;  /* the project that those hold changes to, or NULL */
    bool has_run;
};

struct storage_request {
    const char *id;
    bool with_stand_ins;
    const struct lasting *lasting; /* may be NULL */
};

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
int storage_prepare(struct storage *storage, struct view *view,
                    const struct storage_request *request, struct error *error);

/* Does a short look find files that the overlays as prepared could not change? */
bool storage_lacks_stand_ins(const struct storage *storage, const struct caller *caller);

/* Saves changes in the store. */
int storage_keep(struct storage *storage, const struct change_set *set, struct error *error);

/* Notes the mounts that lie in a layer, which the command saw at `inside`. */
int layer_note_covered(struct layer *layer, const struct plan *plan, const char *inside);

/* Opens both sides of each layer, once the sandbox has ended. */
int storage_open_layers(struct storage *storage, int scratch, struct error *error);

void storage_free(struct storage *storage);

/* The rest is shared with lasting.c. */

int storage_prepare_lasting(struct storage *storage, struct view *view,
                            const struct lasting *lasting, struct error *error);

int storage_lease(struct storage *storage, struct error *error);

/* Makes a folder of the command's in the lease, and returns it open. `source` may be NULL. */
int storage_make_folder(struct storage *storage, const struct view *view, const char *name,
                        struct source *source, struct error *error);

/* Without user attributes an overlay mounts, and then cannot remove a folder. */
bool storage_takes_overlay(int folder);

bool storage_needs_copy(const struct view *view, const struct mount *mount);

/* Makes a whole copy of a layer's folder in this folder of the lease. */
int storage_copy_layer(struct storage *storage, const struct view *view, size_t index,
                       const char *parent, struct error *error);
