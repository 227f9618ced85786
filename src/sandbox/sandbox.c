#include "sandbox/sandbox.h"

#include <string.h>

#include "base/clock.h"
#include "sandbox/ahead.h"
#include "sandbox/build.h"
#include "sandbox/record.h"
#include "sandbox/traffic.h"
#include "sandbox/verdict.h"

static int connect_escort(struct sandbox *sandbox, struct fds *streams, struct error *error)
{
    struct escort *escort = sandbox->request.escort;
    int status = relay_open_errors(&sandbox->relay, streams, sandbox->result->output);
    return status < 0 ? fail(error, -status, "cannot connect the command's streams")
                      : escort->connect(escort, sandbox, streams, error);
}

static int connect_streams(struct sandbox *sandbox, struct error *error)
{
    auto_fds struct fds streams = sandbox->waiting;
    sandbox->waiting.count = 0;
    if (streams.count == 0 && jail_await_streams(&sandbox->jail, &streams, error) < 0)
        return -error->code;
    if (sandbox->request.escort)
        return connect_escort(sandbox, &streams, error);
    int status = relay_open(&sandbox->relay, &streams, sandbox->result->output);
    return status < 0 ? fail(error, -status, "cannot connect the command's streams") : 0;
}

static struct watch *bounds_of_guest(struct sandbox *sandbox)
{
    sandbox->bounds[0] = (struct watch){.jail = &sandbox->jail,
                                        .resources = &sandbox->vm->outer_bounds,
                                        .scratch_on_disk = sandbox->view.plan.scratch.path != NULL};
    sandbox->bounds[1] =
        (struct watch){.jail = &sandbox->vm->cage, .resources = &sandbox->vm->cage_bounds};
    for (size_t i = 0; i < BOUND_COUNT; i++)
        sandbox->bounds[i].is_lasting = sandbox->request.lasting != NULL;
    return sandbox->bounds;
}

void sandbox_end(struct sandbox *sandbox)
{
    jail_kill(&sandbox->jail);
    vm_end(sandbox->vm);
    jail_end(&sandbox->jail);
}

struct watch sandbox_watch(struct sandbox *sandbox)
{
    return (struct watch){
        .guest = sandbox->vm ? &sandbox->vm->usage : NULL,
        .bounds = sandbox->vm ? bounds_of_guest(sandbox) : NULL,
        .jail = &sandbox->jail,
        .resources = &sandbox->request.policy->resources,
        .own_tasks = sandbox_own_tasks(sandbox),
        .scratch_on_disk = sandbox->view.plan.scratch.path != NULL,
        .spent_ahead_ms = sandbox->spent_ahead_ms,
        .is_lasting = sandbox->request.lasting != NULL,
        .storage.baseline = sandbox->storage.own_bytes,
    };
}

void sandbox_describe(const struct sandbox *sandbox, const struct watch *watch,
                      struct result *result)
{
    const struct policy *policy = sandbox->request.policy;
    result->isolation = policy->isolation;
    memcpy(result->image, sandbox->view.image.digest, sizeof result->image);
    result->output[0].limit = result->output[1].limit = policy->resources.output_bytes;
    verdict_note_enforcement(result, watch, &sandbox->view);
    if (sandbox->vm)
        result->enforced.vm = sandbox->vm->hardware.uses_kvm ? "kvm" : "emulation";
    traffic_note_enforcement(result, &policy->network, sandbox->uplink.network.captures);
}

static int execute(struct sandbox *sandbox, struct error *error)
{
    struct result *result = sandbox->result;
    struct watch watch = sandbox_watch(sandbox);
    struct supervision supervision = {
        .jail = &sandbox->jail,
        .vm = sandbox->vm,
        .escort = sandbox->request.escort,
        .view = &sandbox->view,
        .relay = &sandbox->relay,
        .uplink = &sandbox->uplink,
        .watch = &watch,
        .result = result,
        .command = SOLE_COMMAND,
        .signals = sandbox->signals,
    };
    struct ending *ending = &supervision.ending;
    watch_start(&watch);
    uint64_t started = now_ms();
    if (uplink_attach(&sandbox->uplink, &sandbox->jail.outlets, error) < 0)
        return -error->code;
    sandbox_describe(sandbox, &watch, result);
    if (connect_streams(sandbox, error) < 0)
        return -error->code;
    supervise_command(&supervision);
    result->duration_ms = now_ms() - started;

    watch_take_last_sample(&watch, ending->wait_status != 0);
    sandbox_end(sandbox);
    bool is_natural = ending->exited && !ending->cancel_signal;
    uplink_finish(&sandbox->uplink, is_natural);
    int number = supervise_drain(&sandbox->relay, sandbox->signals, is_natural);
    ending->cancel_signal = number ? number : ending->cancel_signal;
    watch_finish(&watch);
    verdict_note_usage(result, &watch);
    verdict_give(&(struct evidence){result, *ending, &watch, relay_testify(&sandbox->relay),
                                    &sandbox->view, sandbox->request.arguments});
    if (supervision.escort)
        supervision.escort->conclude(supervision.escort, sandbox);
    return 0;
}

static void record_last(struct sandbox *sandbox)
{
    struct error error;
    if (sandbox->state.fd >= 0 &&
        record_end(&sandbox->state, &sandbox->request, sandbox->result, &error) < 0 &&
        sandbox->is_recorded)
        strings_addf(&sandbox->result->notices, "The end of this run went unrecorded: %s.",
                     error.message);
}

void sandbox_close(struct sandbox *sandbox)
{
    sandbox_tear_down(sandbox);
    vm_free(sandbox->vm);
    uplink_free(&sandbox->uplink);
    if (!sandbox->request.lasting && !sandbox->is_ahead)
        record_last(sandbox);
    if (sandbox->signals >= 0)
        supervise_return_signals(&sandbox->signals, true);
    close_fd(&sandbox->state.fd);
    strings_free(&sandbox->no_overlay);
    host_mounts_free(&sandbox->mounts);
}

static void begin(struct sandbox *sandbox, const struct sandbox_request *request,
                  struct result *result)
{
    *sandbox = (struct sandbox){
        .request = *request,
        .result = result,
        .state.fd = -1,
        .storage.lease = -1,
        .jail = JAIL_EMPTY,
        .uplink = UPLINK_EMPTY,
        .signals = -1,
    };
}

int sandbox_open(struct sandbox *sandbox, const struct sandbox_request *request,
                 struct result *result, struct error *error)
{
    begin(sandbox, request, result);
    int status = sandbox_build(sandbox, error);
    return status < 0 ? status : uplink_attach(&sandbox->uplink, &sandbox->jail.outlets, error);
}

static bool note_cancellation(const struct sandbox *sandbox)
{
    for (int number; (number = supervise_next_signal(sandbox->signals));) {
        if (!supervise_cancels(number))
            continue;
        verdict_cancel(sandbox->result, number);
        return true;
    }
    return false;
}

/* `status` says whether the command has been sent. */
static void see_through(struct sandbox *sandbox, int status, struct error *error)
{
    if (status == 0)
        status = execute(sandbox, error);
    relay_close(&sandbox->relay);
    if (status == 0)
        sandbox_collect(sandbox);
    else if (sandbox->has_sent_command && !sandbox->jail.has_given_up)
        verdict_cut_short(sandbox->result, error);
    else if (error->code != ECANCELED || !note_cancellation(sandbox))
        result_set_error(sandbox->result, error);
}

void sandbox_run(const struct sandbox_request *request, struct result *result)
{
    struct sandbox sandbox;
    struct error error = {0};
    begin(&sandbox, request, result);
    if (request->escort)
        relay_plan_pipes(&sandbox.relay);
    else
        relay_plan(&sandbox.relay, request->output, request->cell);
    sandbox.relay.owner = request->owner;
    see_through(&sandbox, sandbox_build(&sandbox, &error), &error);
    sandbox_close(&sandbox);
}

int sandbox_make_ahead(struct sandbox *sandbox, const struct sandbox_request *request,
                       struct result *result, struct error *error)
{
    static const struct strings none;
    begin(sandbox, request, result);
    sandbox->request.steering = request->steering ? request->steering : &none;
    sandbox->is_ahead = true;
    if (sandbox_build(sandbox, error) < 0)
        return -error->code;
    return request->interpreter && !sandbox->is_grafted ? ahead_start_interpreter(sandbox, error)
                                                        : 0;
}

static int start_late(struct sandbox *sandbox, bool keeps_interpreter, struct error *error)
{
    sandbox->started_ns = wall_clock_ns();
    if (sandbox_record_once(sandbox, error) < 0 ||
        (sandbox->waiting.count > 0 && !keeps_interpreter &&
         ahead_end_interpreter(sandbox, error) < 0) ||
        ahead_place_files(sandbox, error) < 0)
        return -error->code;
    sandbox->spent_ahead_ms = sandbox->vm ? 0 : watch_cpu_so_far(&sandbox->jail);
    return sandbox->waiting.count > 0 ? 0 : sandbox_send_command(sandbox, error);
}

void sandbox_use(struct sandbox *sandbox, const struct sandbox_request *request,
                 const struct error *failure)
{
    struct error error = failure ? *failure : (struct error){0};
    bool is_expected = request->cell && request->cell->language == sandbox->request.interpreter;
    const struct strings *steering = sandbox->request.steering;
    sandbox->request = *request;
    sandbox->request.steering = steering;
    relay_plan(&sandbox->relay, request->output, request->cell);
    sandbox->relay.owner = request->owner;
    see_through(sandbox, failure ? -error.code : start_late(sandbox, is_expected, &error), &error);
    sandbox_end(sandbox);
    record_last(sandbox);
}

void sandbox_record_refusal(const struct sandbox_request *request, const struct result *result)
{
    struct caller caller;
    struct state state = {.fd = -1};
    struct error ignored;
    if (caller_identify(&caller, &ignored) == 0 && state_open(&state, &caller, &ignored) == 0)
        record_end(&state, request, result, &ignored);
    close_fd(&state.fd);
}
