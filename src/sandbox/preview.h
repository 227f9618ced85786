/* The view that a run would have, without the run. */
#pragma once

#include "view/view.h"

struct preview {
    struct caller caller;
    struct host_mounts mounts;
    struct state state;
    char own_folders[PATH_MAX];
    char gateway[PATH_MAX];
    struct view view;
};

#define auto_preview __attribute__((cleanup(preview_free)))

/* `policy` and `steering` must outlast it. Call preview_free either way. */
int preview_make(struct preview *preview, const struct policy *policy, bool insist_on_workdir,
                 const struct strings *steering, struct error *error);

void preview_free(struct preview *preview);
