#include "sandbox/build.h"

#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/random.h"
#include "host/tenancy.h"
#include "jail/graft.h"
#include "jail/landlock.h"
#include "sandbox/ahead.h"
#include "sandbox/diagnosis.h"
#include "sandbox/outputs.h"
#include "sandbox/record.h"
#include "workspace/catalog.h"

enum {
    /* Programs put sockets in $TMPDIR, and their paths can have only 107 bytes. */
    OWN_FOLDERS_BYTES_MAX = 68,
};

static bool is_flat(const struct sandbox *sandbox)
{
    return sandbox->request.policy->isolation == ISOLATION_PROCESS;
}

unsigned sandbox_own_tasks(const struct sandbox *sandbox)
{
    return sandbox->request.lasting || start_has_leader(&sandbox->relay.request) ? 2 : 1;
}

static int map_grants_for_root(struct sandbox *sandbox, struct error *error)
{
    struct view *view = &sandbox->view;
    idmap_sources(&sandbox->idmap, &view->plan, view->request.caller);
    for (size_t i = 0; i < view->plan.count; i++) {
        const struct mount *mount = view->plan.mounts[i];
        if (!mount->as_caller || mount->source.detached || mount->kind == MOUNT_LAYER)
            continue;
        if (mount->kind == MOUNT_WRITE)
            return refuse(error,
                          "%s cannot be made writable for root, because it has no idmapped mounts "
                          "here. Run holdfast as an ordinary user, or use --workdir review",
                          mount->source.path);
        if ((mount->requested || mount->kind == MOUNT_IMAGE) &&
            strings_addf(&view->notices,
                         "%s has no idmapped mounts here, so the command could read only what "
                         "any user may. Run holdfast as an ordinary user to avoid that.",
                         mount->source.path) < 0)
            return out_of_memory(error);
    }
    return 0;
}

static int check_sampling(const struct sandbox *sandbox, struct error *error)
{
    const struct resources *limits = &sandbox->request.policy->resources;
    if (tenancy()->forbids_sampled_memory && limits->memory_bytes != UNLIMITED &&
        !sandbox->jail.cgroup.of[CONTROLLER_MEMORY])
        return refuse_as(error, EACCES, "it got no memory cgroup, and sampled_memory is forbid");
    if (tenancy()->forbids_sampled_storage && limits->storage_bytes != UNLIMITED &&
        sandbox->view.plan.scratch.path)
        return refuse_as(
            error, EACCES,
            "its storage would be on disk, and this server's sampled_storage is forbid");
    return 0;
}

static int check_enforceable(const struct sandbox *sandbox, struct error *error)
{
    if (tenancy() && check_sampling(sandbox, error) < 0)
        return -error->code;
    uint64_t millicores = sandbox->request.policy->resources.millicores;
    if (millicores == UNLIMITED || millicores % 1000 == 0 || sandbox->vm ||
        sandbox->jail.cgroup.of[CONTROLLER_CPU])
        return 0;
    return refuse(error,
                  "a fraction of a core needs a cgroup with the cpu controller, and you have none "
                  "here. Give --cpus a whole number, or see `holdfast doctor` for how to get one");
}

int sandbox_record_once(struct sandbox *sandbox, struct error *error)
{
    if (!sandbox->is_recorded && record_start(sandbox, error) < 0)
        return -error->code;
    sandbox->is_recorded = true;
    return 0;
}

int sandbox_send_command(struct sandbox *sandbox, struct error *error)
{
    const struct cell *cell = sandbox->request.cell;
    const struct escort *escort = sandbox->request.escort;
    struct jail_command command = {
        .number = SOLE_COMMAND,
        .folder = sandbox->view.start_folder,
        .arguments = cell     ? cell->language->command
                     : escort ? escort->command
                              : sandbox->request.arguments,
        .environment = sandbox->view.environment.items,
        .request = sandbox->relay.request,
    };
    command.request.is_last = true;
    command.request.is_errand = sandbox->request.is_errand;
    int status = jail_start(&sandbox->jail, &command, error);
    sandbox->has_sent_command = status == 0 && !cell;
    return status;
}

/* Whether a run will change anything is known only afterwards, when it is too late to refuse. */
static int check_store(const struct sandbox *sandbox, struct error *error)
{
    const struct lasting *lasting = sandbox->request.lasting;
    bool may_keep = sandbox->request.policy->workdir == WORKDIR_REVIEW &&
                    !(lasting && lasting->has_run) && plan_has(&sandbox->view.plan, MOUNT_LAYER);
    return may_keep ? catalog_check_room(&sandbox->state, error) : 0;
}

static bool inherits_packages(const struct sandbox *sandbox)
{
    const struct lasting *lasting = sandbox->request.lasting;
    for (size_t i = 0; lasting && i < lasting->bases->count; i++) {
        auto_close int layer = state_open_files(&sandbox->state, lasting->bases->items[i]);
        if (faccessat(layer, PACKAGES_LAYER, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return true;
    }
    return false;
}

static int make_plan(struct sandbox *sandbox, struct error *error)
{
    struct view_request wanted = {
        .policy = sandbox->request.policy,
        .caller = &sandbox->caller,
        .mounts = &sandbox->mounts,
        .state = &sandbox->state,
        .insist_on_workdir = sandbox->request.insist_on_workdir,
        .steering = sandbox->request.steering,
        .own_folders = is_flat(sandbox) ? sandbox->own_folders : NULL,
        .own_alias = sandbox->own_alias,
        .stand_ins = &sandbox->uplink.briefing.stand_ins,
        .certificates = buffer_text(&sandbox->uplink.briefing.certificates),
        .gateway = sandbox->uplink.program,
        .registries = &sandbox->uplink.briefing.supply.registries,
        .has_bases = sandbox->request.lasting && sandbox->request.lasting->bases->count > 0,
        .inherits_packages = inherits_packages(sandbox),
        .no_overlay = &sandbox->no_overlay,
        .is_traced = sandbox->request.is_traced,
        .is_lasting = sandbox->request.lasting != NULL,
        .browser = sandbox->request.escort ? &sandbox->request.escort->browser : NULL,
    };
    struct storage_request storage = {
        .id = sandbox->result->id,
        .with_stand_ins = sandbox->needs_stand_ins,
        .lasting = sandbox->request.lasting,
    };
    if (view_make(&sandbox->view, &wanted, error) < 0)
        return -error->code;
    memcpy(sandbox->result->image, sandbox->view.image.digest, sizeof sandbox->result->image);
    if (check_store(sandbox, error) < 0 || outputs_prepare(sandbox, error) < 0 ||
        (sandbox->caller.is_root && map_grants_for_root(sandbox, error) < 0) ||
        storage_prepare(&sandbox->storage, &sandbox->view, &storage, error) < 0)
        return -error->code;
    return 0;
}

enum {
    BUILD_AGAIN = 1
};

/* Where a copy of the template fails, a sandbox that it has not touched takes this one's place. */
static int finish_with_graft(struct sandbox *sandbox, struct error *error)
{
    int status = ahead_order_graft(sandbox, &sandbox->graft_error);
    idmap_finish(&sandbox->idmap);
    if (jail_await_ready(&sandbox->jail, error) < 0)
        return -error->code;
    sandbox->is_grafted = status == 0 && ahead_await_graft(sandbox, &sandbox->graft_error) == 0;
    return sandbox->is_grafted ? 0 : BUILD_AGAIN;
}

static int finish_with_guest(struct sandbox *sandbox, struct error *error)
{
    idmap_finish(&sandbox->idmap);
    if ((!sandbox->is_ahead && sandbox_record_once(sandbox, error) < 0) ||
        jail_await_ready(&sandbox->jail, error) < 0 ||
        vm_start(sandbox->vm, &sandbox->jail, &sandbox->view, error) < 0)
        return -error->code;
    if (!sandbox->vm->hardware.uses_kvm &&
        strings_add(&sandbox->view.notices, EMULATION_NOTICE) < 0)
        return out_of_memory(error);
    if (sandbox->vm->kvm_failure.code)
        strings_addf(&sandbox->view.notices, "With KVM: %s.", sandbox->vm->kvm_failure.message);
    return sandbox->is_ahead || sandbox->request.lasting ? 0 : sandbox_send_command(sandbox, error);
}

/* What it can, it does while init is busy with the mounts. */
static int finish_building(struct sandbox *sandbox, struct error *error)
{
    if (sandbox->vm)
        return finish_with_guest(sandbox, error);
    if (sandbox->view.plan.takes_graft)
        return finish_with_graft(sandbox, error);
    if (!sandbox->is_ahead &&
        (sandbox_record_once(sandbox, error) < 0 ||
         (!sandbox->request.lasting && sandbox_send_command(sandbox, error) < 0)))
        return -error->code;
    idmap_finish(&sandbox->idmap);
    return jail_await_ready(&sandbox->jail, error);
}

static int build(struct sandbox *sandbox, struct error *error)
{
    if (make_plan(sandbox, error) < 0)
        return -error->code;
    sandbox->view.plan.takes_graft = sandbox->request.template_link && !sandbox->graft_error.code &&
                                     graft_suits(&sandbox->view.plan);
    /* Only now, so that a long copy can be interrupted, and yet no cgroup is left by a signal. */
    sandbox->signals = supervise_take_signals();
    if (sandbox->signals < 0)
        return fail(error, -sandbox->signals, "cannot handle signals");
    if (sandbox->own_alias[0] && symlink(sandbox->own_folders, sandbox->own_alias) < 0) {
        sandbox->own_alias[0] = '\0';
        return BUILD_AGAIN;
    }
    /* A killed supervisor's cgroups may still have the sandbox's id for their name. */
    char id[ID_LENGTH + 1];
    if (sandbox->request.lasting && random_word(id, ID_LENGTH) < 0)
        return fail(error, errno, "cannot get random bytes");
    struct network_policy network =
        uplink_network(&sandbox->uplink, &sandbox->request.policy->network);
    struct jail_config config = {
        .id = sandbox->request.lasting ? id : sandbox->result->id,
        .caller = &sandbox->caller,
        .mounts = &sandbox->mounts,
        .resources = &sandbox->request.policy->resources,
        .network = &network,
        .plan = &sandbox->view.plan,
        .own_tasks = sandbox_own_tasks(sandbox),
    };
    if (sandbox->vm)
        vm_adapt(sandbox->vm, sandbox->request.policy, &config);
    if (jail_create(&sandbox->jail, &config, error) < 0 || check_enforceable(sandbox, error) < 0)
        return -error->code;
    /* The look costs nothing while init is busy, and seldom finds anything. */
    if (storage_lacks_stand_ins(&sandbox->storage, &sandbox->caller)) {
        sandbox->needs_stand_ins = true;
        return BUILD_AGAIN;
    }
    return finish_building(sandbox, error);
}

void sandbox_tear_down(struct sandbox *sandbox)
{
    fds_close(&sandbox->waiting);
    vm_stop(sandbox->vm);
    jail_destroy(&sandbox->jail);
    sandbox->jail = JAIL_EMPTY;
    idmap_finish(&sandbox->idmap);
    /* While the link stays, so must the folder that leads a later sweep to it. */
    if (sandbox->own_alias[0] && state_remove_alias(sandbox->result->id) < 0)
        close_fd(&sandbox->storage.lease);
    storage_free(&sandbox->storage);
    view_free(&sandbox->view);
}

/* Only trying tells whether the kernel will overlay a folder. Returns true to try without. */
static bool give_up_overlay(struct sandbox *sandbox, const struct error *error)
{
    int index = sandbox->jail.refused_overlay;
    if (index < 0 || (size_t)index >= sandbox->view.plan.count)
        return false;
    const char *path = sandbox->view.plan.mounts[index]->source.path;
    path = path ? path : sandbox->state.path; /* one of its own folders, on a snapshot */
    return view_may_overlay(&sandbox->view, path) &&
           strings_add(&sandbox->no_overlay, error->code == ENODEV ? "/" : path) == 0;
}

static int prepare_uplink(struct sandbox *sandbox, struct error *error)
{
    struct briefing_request request = {
        .policy = sandbox->request.policy,
        .caller = &sandbox->caller,
        .state = &sandbox->state,
        .arguments = sandbox->request.arguments,
        .notices = &sandbox->result->notices,
        .may_widen = sandbox->request.lasting != NULL,
    };
    return uplink_prepare(&sandbox->uplink, &request, &sandbox->result, error);
}

static int prepare_isolation(struct sandbox *sandbox, struct error *error)
{
    sandbox->result->isolation = sandbox->request.policy->isolation;
    if (sandbox->request.policy->isolation == ISOLATION_VM &&
        !(sandbox->vm = vm_new(sandbox->request.policy, &sandbox->state, error)))
        return -error->code;
    if (!is_flat(sandbox))
        return caller_choose_ids(&sandbox->caller, error) < 0 ? diagnosis_explain(error) : 0;
    if (landlock_version() < 1)
        return fail_plainly(error, ENOSYS,
                            "process isolation rests on Landlock, which is missing here. "
                            "`holdfast doctor` says how to get it");
    char scope[8];
    if (read_setting(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", scope, sizeof scope) > 0 &&
        scope[0] >= '2')
        strings_add(
            &sandbox->result->notices,
            "kernel.yama.ptrace_scope is above 1, so the command could not change a file's mode or "
            "times by its path, nor use a named socket.");
    if (sandbox->caller.own.uid == 0)
        memcpy(sandbox->caller.user_name, "root", sizeof "root");
    const struct lasting *lasting = sandbox->request.lasting;
    if (lasting) /* A killed supervisor leaves it. */
        state_remove_alias(sandbox->result->id);
    if ((lasting ? state_files_path(&sandbox->state, lasting->files, sandbox->own_folders)
                 : storage_place(&sandbox->state, sandbox->result->id, sandbox->own_folders)) < 0)
        return fail(error, ENAMETOOLONG, "cannot use %s", sandbox->state.named);
    if (strlen(sandbox->own_folders) > OWN_FOLDERS_BYTES_MAX)
        state_alias_path(sandbox->result->id, sandbox->own_alias);
    return 0;
}

int sandbox_build(struct sandbox *sandbox, struct error *error)
{
    sandbox->started_ns = wall_clock_ns();
    if (caller_identify(&sandbox->caller, error) < 0 ||
        host_mounts_read(&sandbox->mounts, error) < 0 ||
        state_open(&sandbox->state, &sandbox->caller, error) < 0 ||
        prepare_isolation(sandbox, error) < 0 || prepare_uplink(sandbox, error) < 0)
        return -error->code;
    state_sweep(&sandbox->state);
    int status;
    while ((status = build(sandbox, error)) == BUILD_AGAIN ||
           (status < 0 && give_up_overlay(sandbox, error))) {
        sandbox_tear_down(sandbox);
        sandbox->has_sent_command = false;
        supervise_return_signals(&sandbox->signals, false);
    }
    if (status < 0 && !is_flat(sandbox))
        status = diagnosis_explain(error);
    for (size_t i = 0; status == 0 && i < sandbox->view.notices.count; i++)
        strings_add(&sandbox->result->notices, sandbox->view.notices.items[i]);
    return status;
}
