/* Keeps a run's changes in the state folder. manifest.h reads them back. */
#pragma once

#include "workspace/changes.h"
#include "workspace/state.h"

struct change_set {
    const char *id;
    const char *project;
    int64_t started_ns; /* a project file that changed after this conflicts with the set */
    const struct layer *layers;
    size_t layer_count;
    const struct strings *guarded; /* host files that steer holdfast, such as the policy file */
    const struct changes *changes;
    int64_t ended_ns; /* 0: now */
};

/* The two halves of store_save. */
int store_stage(const struct state *state, int scratch, const struct change_set *set,
                struct error *error);
int store_commit(const struct state *state, int scratch, const struct change_set *set,
                 struct error *error);

/* Builds the set in the folder `scratch` and then moves it into place, so it is whole or absent. */
int store_save(const struct state *state, int scratch, const struct change_set *set,
               struct error *error);
