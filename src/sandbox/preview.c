#include "sandbox/preview.h"

#include "gateway/protocol.h"
#include "host/programs.h"
#include "sandbox/storage.h"

int preview_make(struct preview *preview, const struct policy *policy, bool insist_on_workdir,
                 const struct strings *steering, struct error *error)
{
    static const struct strings none;
    *preview = (struct preview){.state.fd = -1};
    bool is_flat = policy->isolation == ISOLATION_PROCESS;
    if (caller_identify(&preview->caller, error) < 0 ||
        host_mounts_read(&preview->mounts, error) < 0 ||
        state_open(&preview->state, &preview->caller, error) < 0 ||
        (!is_flat && caller_choose_ids(&preview->caller, error) < 0))
        return -error->code;
    if (storage_place(&preview->state, "preview", preview->own_folders) < 0)
        return fail(error, ENAMETOOLONG, "cannot use %s", preview->state.named);
    private_program_find(GATEWAY_PROGRAM, preview->gateway, &(struct error){0});
    struct view_request request = {
        .policy = policy,
        .caller = &preview->caller,
        .mounts = &preview->mounts,
        .state = &preview->state,
        .insist_on_workdir = insist_on_workdir,
        .steering = steering,
        .stand_ins = &none,
        .own_folders = is_flat ? preview->own_folders : NULL,
        .own_alias = "",
        .certificates = "",
        .gateway = preview->gateway,
        .no_overlay = &none,
    };
    return view_make(&preview->view, &request, error);
}

void preview_free(struct preview *preview)
{
    view_free(&preview->view);
    state_close(&preview->state);
    host_mounts_free(&preview->mounts);
}
