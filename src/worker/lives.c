/* Makes, changes and removes a tenant's lasting sandboxes and snapshots. */
#include <string.h>

#include "audit/append.h"
#include "base/clock.h"
#include "base/json.h"
#include "host/tenancy.h"
#include "named/grant.h"
#include "named/life.h"
#include "named/reach.h"
#include "named/snapshot.h"
#include "policy/field.h"
#include "sandbox/record.h"
#include "worker/jobs.h"
#include "worker/transfers.h"
#include "workspace/disk_usage.h"

#define auto_policy __attribute__((cleanup(policy_free)))

/*
 * A base that cannot be measured was a sandbox's own files once, and so within its limit. That may
 * have been another sandbox with a wider one, so what was charged before is then the least.
 */
static json_int_t bytes_of(const struct job *job, const struct foundation *foundation,
                           const struct named *named)
{
    uint64_t total = 0;
    uint64_t least = 0;
    for (size_t i = 0; order_flag(&job->order, "measures") && i < foundation->bases.count; i++) {
        auto_close int layer = state_open_files(job->state, foundation->bases.items[i]);
        uint64_t bytes = disk_usage(layer);
        total += bytes != UINT64_MAX ? bytes : smaller(named->policy.resources.storage_bytes, TIB);
        if (bytes == UINT64_MAX)
            least = order_number(&job->order, "charged-bytes", 0);
    }
    return (json_int_t)larger(total, least);
}

static int answer_made(struct job *job, const struct named *named, const struct named *parent,
                       const struct strings *notices, struct error *error)
{
    return job_answer(job,
                      json_pack("{s:o,s:I,s:I}", "notices", json_of_sentences(notices),
                                "base_bytes", bytes_of(job, &named->foundation, named),
                                "parents_base_bytes",
                                parent ? bytes_of(job, &parent->foundation, parent) : 0),
                      error);
}

int job_create(struct job *job, struct error *error)
{
    auto_policy struct policy policy = {0};
    auto_named struct named named = NAMED_EMPTY;
    auto_strings struct strings notices = {0};
    auto_arrival struct arrival arrival = ARRIVAL_EMPTY;
    bool is_fed = order_text(&job->order, STREAM_BYTES_FIELD);
    struct creation creation = {
        .name = order_text(&job->order, "sandbox"),
        .policy = &policy,
        .project = "/",
        .steering = &(struct strings){0},
        .snapshot = order_text(&job->order, "snapshot"),
        .idle_ms = UNLIMITED,
        .lay_foundation = is_fed ? arrival_settle : NULL,
        .context = &arrival,
    };
    if ((is_fed && arrival_take(&arrival, job, error) < 0) ||
        job_load_policy(job, &policy, error) < 0 ||
        life_create(&named, job->state, &creation, &notices, error) < 0)
        return -error->code;
    return answer_made(job, &named, NULL, &notices, error);
}

int job_fork(struct job *job, struct error *error)
{
    auto_named struct named parent;
    auto_named struct named named = NAMED_EMPTY;
    auto_strings struct strings notices = {0};
    if (named_open(&parent, job->state, order_text(&job->order, "parent"), error) < 0 ||
        life_fork(&named, &parent, order_text(&job->order, "sandbox"), (struct owner){0}, &notices,
                  error) < 0)
        return -error->code;
    return answer_made(job, &named, &parent, &notices, error);
}

int job_weigh_bases(struct job *job, struct error *error)
{
    auto_named struct named named;
    if (named_open(&named, job->state, order_text(&job->order, "sandbox"), error) < 0)
        return -error->code;
    return job_answer(
        job, json_pack("{s:I}", "base_bytes", bytes_of(job, &named.foundation, &named)), error);
}

int job_destroy(struct job *job, struct error *error)
{
    auto_named struct named named;
    struct removal removal = {.force = true, .has_outputs = true};
    int status = named_open(&named, job->state, order_text(&job->order, "sandbox"), error);
    if (named.folder >= 0)
        status = life_remove(&named, &removal, error);
    if (status == -ENOENT && named.gate >= 0) /* A kill came before its record was written. */
        named_unclaim(&named);
    if (status == -ENOENT)
        arrivals_sweep(job->state);
    strings_free(&removal.notices);
    return status < 0 && status != -ENOENT ? status : job_answer(job, json_object(), error);
}

static int open_locked(const struct job *job, struct named *named, struct error *error)
{
    return job_open_sandbox(job, named, error) < 0 ? -error->code : named_lock(named, error);
}

static int mark_paused(const struct named *named, struct error *error)
{
    unlinkat(named->folder, PAUSED_FILE, 0);
    return symlinkat(tenancy()->life, named->folder, PAUSED_FILE) < 0
               ? fail(error, errno, "cannot mark the sandbox as paused")
               : 0;
}

/* With no processes to keep, it might as well give its memory back. */
int job_pause(struct job *job, struct error *error)
{
    auto_named struct named named;
    if (open_locked(job, &named, error) < 0 || mark_paused(&named, error) < 0)
        return -error->code;
    int has_stopped = order_flag(&job->order, "stops") ? (reach_stop(&named, error) < 0 ? -1 : 1)
                                                       : reach_stop_if_quiet(&named, error);
    if (has_stopped < 0 || (!has_stopped && reach_ask(&named, CALL_FREEZE, -1, NULL, error) < 0)) {
        unlinkat(named.folder, PAUSED_FILE, 0);
        return -error->code;
    }
    audit_record(job->state, "paused", named.id, json_object(), &(struct error){0});
    return job_answer(job, json_pack("{s:b}", "is_frozen", !has_stopped), error);
}

int job_resume(struct job *job, struct error *error)
{
    auto_named struct named named;
    auto_strings struct strings notices = {0};
    if (open_locked(job, &named, error) < 0 ||
        (order_flag(&job->order, "stops") && reach_stop(&named, error) < 0) ||
        (named_is_running(&named) &&
         audit_record(job->state, "resumed", named.id, json_object(), error) < 0) ||
        reach_ask(&named, CALL_THAW, -1, NULL, error) < 0)
        return -error->code;
    unlinkat(named.folder, PAUSED_FILE, 0);
    auto_close int connection = reach_connect(&named, &notices, error);
    if (connection < 0)
        mark_paused(&named, &(struct error){0});
    return connection < 0 ? connection : job_answer(job, json_object(), error);
}

/*
 * A sandbox that is made from the snapshot gets the tenant's whole list again. Only the foundation
 * tells of an image: a policy that was made anew names none that a snapshot brought.
 */
static int check_list_was_whole(const struct job *job, const struct named *named,
                                struct error *error)
{
    bool has_image = named->foundation.image.digest[0];
    for (struct order_field entry = {0}; order_next(&job->order, "listed-command", &entry);)
        if (has_image && !strings_contain(&named->policy.commands, entry.value))
            return refuse_as(error, EACCES,
                             "this sandbox left %.200s out of the tenant's commands.allow, so it "
                             "could have changed that program in its image. Fork it, or take the "
                             "snapshot of one that has the whole list",
                             entry.value);
    return 0;
}

int job_snapshot(struct job *job, struct error *error)
{
    auto_named struct named named;
    auto_snapshot struct snapshot snapshot = {0};
    if (job_open_sandbox(job, &named, error) < 0 || check_list_was_whole(job, &named, error) < 0 ||
        snapshot_save(&snapshot, &named, order_text(&job->order, "snapshot"), error) < 0)
        return -error->code;
    return job_answer(job,
                      json_pack("{s:I,s:I}", "base_bytes",
                                bytes_of(job, &snapshot.foundation, &named), "parents_base_bytes",
                                bytes_of(job, &named.foundation, &named)),
                      error);
}

int job_remove_snapshot(struct job *job, struct error *error)
{
    int status = snapshot_remove(job->state, order_text(&job->order, "snapshot"), error);
    if (status == -ENOENT)
        arrivals_sweep(job->state);
    return status < 0 && status != -ENOENT ? status : job_answer(job, json_object(), error);
}

/* Takes what `policy` holds. The sandbox has stopped. */
static int replace_policy(struct job *job, struct named *named, struct policy *policy,
                          struct error *error)
{
    if (policy->isolation != named->policy.isolation)
        return refuse_as(
            error, EACCES,
            "the tenant's isolation has changed, and this sandbox's files are of the old");
    struct policy old = named->policy;
    named->policy = *policy;
    *policy = old;
    if (record_grant(job->state, "granted", named->id, &named->policy, error) < 0 ||
        named_save(named, error) < 0)
        return -error->code;
    return job_answer(job, json_object(), error);
}

int job_renew(struct job *job, struct error *error)
{
    auto_policy struct policy policy;
    auto_named struct named named = NAMED_EMPTY;
    if (job_load_policy(job, &policy, error) < 0 || open_locked(job, &named, error) < 0 ||
        reach_stop(&named, error) < 0)
        return -error->code;
    return replace_policy(job, &named, &policy, error);
}

static bool begins_with(const struct rules *rules, const struct rules *first)
{
    for (size_t i = 0; i < first->count; i++)
        if (i == rules->count || strcmp(rules->items[i].text, first->items[i].text) != 0)
            return false;
    return true;
}

/* A running gateway can be given more rules. Taking one away needs a fresh one. */
static bool only_adds(const struct network_policy *next, const struct network_policy *old)
{
    return next->mode >= old->mode && next->requests == old->requests &&
           begins_with(&next->allow, &old->allow) && next->deny.count == old->deny.count &&
           begins_with(&next->deny, &old->deny) && next->secrets.count + old->secrets.count == 0 &&
           next->databases.sources.count == old->databases.sources.count &&
           next->private_ranges.count >= old->private_ranges.count;
}

int job_network(struct job *job, struct error *error)
{
    auto_policy struct policy policy;
    auto_named struct named named = NAMED_EMPTY;
    auto_strings struct strings notices = {0};
    if (job_load_policy(job, &policy, error) < 0 || open_locked(job, &named, error) < 0)
        return -error->code;
    if (policy.isolation != named.policy.isolation || policy.profile != named.policy.profile)
        return refuse_as(error, EACCES,
                         "with that network the sandbox is of %s, and cannot stay as it was made. "
                         "Create one that has the network from the start",
                         risk_phrase(risk_of_lasting(&policy)).text);
    int has_stopped = reach_stop_if_quiet(&named, error);
    if (has_stopped != 0)
        return has_stopped < 0 ? has_stopped : replace_policy(job, &named, &policy, error);
    int status = only_adds(&policy.network, &named.policy.network)
                     ? grant_apply(&named, &policy, field_bit(field_by_key("network.allow")),
                                   &notices, error)
                     : -EINVAL;
    if (status == -EINVAL)
        return refuse_as(error, EEXIST,
                         "the network was not changed: that takes a restart, and the sandbox has "
                         "processes or variables. End them first, or pause it without its memory");
    return status < 0 ? status : job_answer(job, json_object(), error);
}
