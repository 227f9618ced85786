/* Makes a sandbox: afresh, on a snapshot, or as a fork. */
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "server/cluster.h"
#include "server/log.h"
#include "server/measuring.h"
#include "server/snapshots.h"

#define STAYS "a fork stays on its parent's replica, but a snapshot can be used on any"

static void finish_making(struct task *task, const json_t *answer, const struct error *failure)
{
    struct box *box = task->box;
    struct metrics *metrics = &task->tenant->metrics;
    struct box *parent = box_of(task->tenant, json_text(box->facts, "parent"));
    struct error error = *failure;
    /* The parent comes first, while the fork's record would still have a restart measure it. */
    if (parent && answer) {
        box_set(parent, "base_bytes", json_integer(json_number(answer, "parents_base_bytes")));
        box_save(parent, &(struct error){0});
    } else {
        measure_again(task, parent);
    }
    json_object_del(box->facts, "parent");
    if (answer) {
        box->state = BOX_RUNNING;
        box->ends_ms = wall_clock_ms() + json_number(box->facts, "lifetime_ms");
        box_set(box, "base_bytes", json_integer(json_number(answer, "base_bytes")));
    }
    /* One that nobody has been told of would only take up room. */
    if (answer && task->asker && box_save(box, &error) == 0) {
        metrics->counts[COUNT_CREATED_LASTING]++;
        histogram_add(metrics, HISTOGRAM_CREATION, now_ms() - task->started_ms);
        log_event("info", "sandbox_created",
                  json_pack("{s:s,s:s}", "tenant", task->tenant->name, "sandbox_id", box->id));
        connection_answer(task->asker, json_with(box_describe(box), "notices",
                                                 json_incref(json_object_get(answer, "notices"))));
    } else {
        metrics->counts[COUNT_CREATIONS_FAILED] += task->started_ms && task->asker;
        box->state = BOX_ABSENT;
        box->ends_ms = 0;
        connection_fail(task->asker, &error);
    }
    box_end_change(box, NULL);
}

/* On record before its files are, so that a start after a kill can remove them. */
static int submit(struct task *task, struct error *error)
{
    struct box *box = task->box;
    const struct amounts claim = box_claim(box);
    amounts_add(&task->claim, &claim);
    ask_to_measure(task);
    box_set(box, "created_ms", json_integer(wall_clock_ms()));
    if (box_check_size(box->facts, error) < 0 || schedule_check(task, error) < 0 ||
        box_save(box, error) < 0) {
        box_free(box);
        return task_abandon(task, error);
    }
    return box_begin_change(task, finish_making, error);
}

/* A value follows its key. To search further for it could take quadratic time. */
static json_t *read_metadata(const struct order *order)
{
    json_t *metadata = json_object();
    for (struct order_field key = {0}; order_next(order, "metadata-key", &key);) {
        struct order_field value = key;
        if (order_next(order, NULL, &value))
            metadata = json_with(metadata, key.value, json_of_bytes(value.value));
    }
    return metadata;
}

static json_t *optional_text(const struct order *order, const char *name)
{
    return order_flag(order, name) ? json_of_bytes(order_text(order, name)) : NULL;
}

static json_t *read_facts(const struct order *order, const char *label, uint64_t lifetime_ms)
{
    const char *on_timeout = order_flag(order, "stops-on-timeout")    ? "stop"
                             : order_flag(order, "pauses-on-timeout") ? "pause"
                                                                      : "destroy";
    return json_pack("{s:o,s:o*,s:o*,s:o*,s:s*,s:s,s:b,s:b,s:I}", "metadata", read_metadata(order),
                     "template", optional_text(order, "template"), "notes",
                     optional_text(order, "notes"), "host", optional_text(order, "host"), "label",
                     label, "on_timeout", on_timeout, "auto_resume",
                     order_flag(order, "auto-resume"), "public_ports",
                     order_flag(order, "public-ports"), "lifetime_ms", (json_int_t)lifetime_ms);
}

/* One that is absent and changing is being made, or removed. Either is worth waiting for. */
static struct box *find_labelled(const struct tenant *tenant, const char *label)
{
    struct box *box = tenant->boxes;
    while (box && (strcmp(json_text(box->facts, "label"), label) != 0 ||
                   (box->state == BOX_ABSENT && !box->change)))
        box = box->next;
    return box;
}

static bool is_image(const struct tenant *tenant, const char *template)
{
    struct image_name name;
    return image_name_parse(&name, template, &(struct error){0}) == 0 &&
           (terms_offer_image(&tenant->terms, &name, &name) ||
            image_name_selects(&name, &tenant->ceiling.image.name));
}

static bool chooses_image(const struct strings *settings)
{
    for (size_t i = 0; i < settings->count; i++)
        if (starts_with(settings->items[i], "image.name="))
            return true;
    return false;
}

static int plan(struct task *task, const struct order *order, struct error *error)
{
    bool is_fed = order_text(order, STREAM_BYTES_FIELD);
    const char *base = is_fed ? NULL : order_text(order, "snapshot");
    auto_strings struct strings settings = {0};
    if (order_list(order, "setting", &settings) < 0)
        return out_of_memory(error);
    if ((base || is_fed) && chooses_image(&settings))
        return refuse(error, "a snapshot brings its own image. Leave out policy.image");
    json_auto_t *row = base ? snapshot_find(task->tenant, base, error) : NULL;
    if (base && !row && (error->code != ENOENT || !is_image(task->tenant, base)))
        return -error->code;
    if (base && !row)
        strings_addf(&settings, "image.name=%s", base);
    uint64_t bytes = (uint64_t)json_number(row, "bytes");
    if (box_plan_policy(task, &settings, error) < 0 ||
        (is_fed && snapshot_plan_import(task, &bytes, error) < 0))
        return -error->code;
    order_add(&task->order, "snapshot", row ? json_text(row, "id") : NULL);
    box_set(task->box, "base_bytes", json_integer((json_int_t)bytes));
    return json_object_update(task->box->facts, task->context) < 0 ? out_of_memory(error) : 0;
}

int do_create(struct connection *connection, struct box *box, struct error *error)
{
    const struct order *order = &connection->order;
    struct tenant *tenant = connection->tenant;
    auto_buffer struct buffer label = {0};
    uint64_t lifetime_ms;
    if (box_read_lifetime(connection, &lifetime_ms, error) < 0)
        return -error->code;
    if (order_flag(order, "label"))
        buffer_printf(&label, "%s %s", connection->key.hex, order_text(order, "label"));
    if (label.failed)
        return out_of_memory(error);
    if (label.data && (box = find_labelled(tenant, label.data))) {
        connection->parked_at = box->change ? box : NULL;
        return box->change ? 0 : do_extend(connection, box, error);
    }
    if (order_flag(order, "only-finds"))
        return refuse_as(error, ENOENT, "the sandbox is not here");
    if (cluster_check_open(tenant->server, true, error) < 0 ||
        !(box = box_new(tenant, read_facts(order, label.data, lifetime_ms), error)))
        return -error->code;
    struct task *task = task_new(tenant, connection, DO_CREATE, box, error);
    if (task)
        task->may_move = tenant->server->cluster != NULL;
    if (task && plan(task, order, error) == 0)
        return submit(task, error);
    box_free(box);
    return task ? task_abandon(task, error) : -error->code;
}

int do_fork(struct connection *connection, struct box *parent, struct error *error)
{
    uint64_t lifetime_ms;
    if (box_read_lifetime(connection, &lifetime_ms, error) < 0)
        return -error->code;
    if (cluster_check_open(connection->server, true, error) < 0)
        return error_prefix(error, STAYS);
    struct box *box = box_new(parent->tenant, json_deep_copy(parent->facts), error);
    if (!box)
        return -error->code;
    json_object_del(box->facts, "label");
    json_object_del(box->facts, "unmeasured");
    box_set(box, "lifetime_ms", json_integer((json_int_t)lifetime_ms));
    if (json_object_set_new(box->facts, "parent", json_string(parent->id)) < 0) {
        box_free(box);
        return out_of_memory(error);
    }
    struct task *task = task_new(parent->tenant, connection, DO_FORK, box, error);
    if (!task) {
        box_free(box);
        return -error->code;
    }
    order_add(&task->order, "parent", parent->id);
    task->may_move = connection->server->cluster != NULL;
    /* It will also stand on its parent's own files, which are measured only afterwards. */
    task->claim.of[RESOURCE_STORAGE] =
        (uint64_t)json_number(json_object_get(parent->facts, "limits"), "storage_bytes");
    int status = submit(task, error);
    return status == -NO_ROOM ? error_prefix(error, STAYS) : status;
}
