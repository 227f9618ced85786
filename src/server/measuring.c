#include "server/measuring.h"

#include "base/json.h"
#include "server/log.h"

static bool storage_is_counted(const struct tenant *tenant)
{
    return tenant->terms.quotas.most.of[RESOURCE_STORAGE] != UNLIMITED ||
           tenant->server->config.capacity.most.of[RESOURCE_STORAGE] != UNLIMITED;
}

static json_int_t charged_bytes(const struct box *box)
{
    return json_number(box->facts, "base_bytes");
}

/* A base was the sandbox's own files, and so is within its limit. */
static json_int_t largest_base(const struct box *box)
{
    json_int_t limit = json_number(json_object_get(box->facts, "limits"), "storage_bytes");
    return limit < 0 ? 0 : limit;
}

void ask_to_measure(struct task *task)
{
    order_add_flag(&task->order, "measures", storage_is_counted(task->tenant));
    if (task->box)
        order_add_number(&task->order, "charged-bytes", (uint64_t)charged_bytes(task->box));
}

static task_ending finish_measuring;

static bool is_being_measured(const struct box *box)
{
    const struct task *task = box->tenant->server->tasks;
    while (task && (task->box != box || task->finish != finish_measuring))
        task = task->next;
    return task != NULL;
}

/* A later fork may have answered first, so a measurement never lowers the charge. */
static void settle_charge(struct box *box, json_int_t bytes)
{
    if (bytes > charged_bytes(box))
        box_set(box, "base_bytes", json_integer(bytes));
    if (!is_being_measured(box))
        json_object_del(box->facts, "unmeasured");
    box_save(box, &(struct error){0});
}

static void assume_the_worst(struct box *box, const struct error *failure)
{
    log_problem("measuring_failed", box->tenant->name, failure->message);
    settle_charge(box, charged_bytes(box) + largest_base(box));
}

static void finish_measuring(struct task *task, const json_t *answer, const struct error *failure)
{
    if (!task->box || task->box->state == BOX_ABSENT)
        return;
    if (answer)
        settle_charge(task->box, json_number(answer, "base_bytes"));
    else
        assume_the_worst(task->box, failure);
}

static void measure(struct box *source, const struct amounts *claim)
{
    struct error error;
    bool must_wait = source->tenant->problem.code; /* It has no worker, and maybe no quotas. */
    if (source->state == BOX_ABSENT || !(must_wait || storage_is_counted(source->tenant)))
        return;
    /* On record, since the walk can outlast both the failed work's record and the server. */
    box_set(source, "unmeasured", json_true());
    box_save(source, &(struct error){0});
    if (must_wait)
        return;
    struct task *task = task_new(source->tenant, NULL, DO_WEIGH_BASES, source, &error);
    if (task) {
        ask_to_measure(task);
        task->finish = finish_measuring;
    }
    if (!task || task_submit(task, &error) < 0)
        assume_the_worst(source, &error);
    else /* Only now, so that it is not queued. With no claim, these could pile up. */
        task->claim = *claim;
}

void measure_again(const struct task *failed, struct box *source)
{
    if (source && failed->started_ms)
        measure(source, &failed->claim);
}

void measure_after_restart(struct box *source)
{
    if (source)
        measure(source, &(struct amounts){.of[RESOURCE_STORAGE] = (uint64_t)largest_base(source)});
}

void measure_what_is_owed(struct tenant *tenant)
{
    for (struct box *box = tenant->boxes; box && !tenant->problem.code; box = box->next)
        if (box_has(box, "unmeasured") && !is_being_measured(box))
            measure_after_restart(box);
}
