/* A lasting sandbox's policy: at its making, when its tenant asks, and when the ceiling has moved.
 */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "policy/profile.h"
#include "server/boxes.h"

/* What admission chose goes among the settings, since its files are made for that isolation. */
static int admit(struct tenant *tenant, struct policy *policy, const struct admission *terms,
                 json_t **kept, struct error *error)
{
    struct risk risk = risk_of_lasting(policy);
    enum admission_verdict verdict = admit_foresee(policy, risk_class_of(risk), terms);
    enum profile before = policy->profile;
    int status = admit_policy(policy, risk, terms, error);
    metrics_note_admission(&tenant->metrics, risk_class_of(risk),
                           status < 0 ? ADMISSION_REFUSED : verdict);
    if (policy->profile != before)
        *kept = json_appended(*kept, json_sprintf("profile=%s", profile_name(policy->profile)));
    if (verdict == ADMITTED_RAISED)
        *kept =
            json_appended(*kept, json_sprintf("isolation=%s", isolation_name(policy->isolation)));
    return status;
}

int box_plan_policy(struct task *task, const struct strings *settings, struct error *error)
{
    __attribute__((cleanup(policy_free))) struct policy policy = {0};
    struct admission terms;
    if (settings->failed)
        return out_of_memory(error);
    if (tenant_narrow(task->tenant, settings, true, &policy, &terms, error) < 0)
        return -error->code;
    json_auto_t *kept = json_array();
    for (size_t i = 0; i < settings->count; i++)
        kept = json_appended(kept, json_of_bytes(settings->items[i]));
    if (admit(task->tenant, &policy, &terms, &kept, error) < 0)
        return -error->code;
    const struct resources *resources = &policy.resources;
    task->context = json_pack(
        "{s:O,s:s,s:{s:I,s:I,s:I,s:b}}", "settings", kept, "ceiling",
        task->tenant->ceiling_digest.hex, "limits", "millicores", (json_int_t)resources->millicores,
        "memory_bytes", (json_int_t)resources->memory_bytes, "storage_bytes",
        (json_int_t)resources->storage_bytes, "is_vm", policy.isolation == ISOLATION_VM);
    /* Connections from strangers are a network, and would make it high. */
    if (policy.profile == PROFILE_HIGH ||
        admit_foresee(&policy, RISK_HIGH, &terms) != ADMITTED_AS_ASKED)
        task->context = json_with(task->context, "public_ports", json_false());
    return task->context ? order_add_policy(&task->order, &policy, error) : out_of_memory(error);
}

/* Is it a limit that today's ceiling has gone below? */
static bool is_overtaken(const char *setting, const struct policy *ceiling)
{
    for (const struct field *field = fields; field->kind; field++) {
        size_t length = strlen(field->key);
        uint64_t value;
        if (field->kind == FIELD_QUANTITY && starts_with(setting, field->key) &&
            setting[length] == '=')
            return quantity_parse(&field->quantity, setting + length + 1, &value,
                                  &(struct error){0}) == 0 &&
                   value > *(const uint64_t *)field_value(field, ceiling) &&
                   (!policy_waives_timeout(ceiling) || !ends_with(field->key, "timeout_seconds"));
    }
    return false;
}

/* A change of network can say only these anew, so it must not undo any other. */
static bool is_route(const char *setting)
{
    return starts_with(setting, "network.mode") || starts_with(setting, "network.allow") ||
           starts_with(setting, "network.deny");
}

static void list_settings(const struct box *box, bool with_network, struct strings *settings)
{
    const json_t *kept = json_object_get(box->facts, "settings");
    for (size_t i = 0; i < json_array_size(kept); i++) {
        const char *setting = json_string_value(json_array_get(kept, i));
        if (setting && (with_network || !is_route(setting)) &&
            !is_overtaken(setting, &box->tenant->ceiling))
            strings_add(settings, setting);
    }
}

/* A limit that is overtaken stays on record, to hold again if the ceiling rises. */
static int plan_anew(struct task *task, const struct strings *settings, struct error *error)
{
    if (box_plan_policy(task, settings, error) < 0)
        return -error->code;
    const json_t *old = json_object_get(task->box->facts, "settings");
    json_t *kept = json_object_get(task->context, "settings");
    /* In front, since of two values the later one counts. */
    for (size_t i = json_array_size(old); i-- > 0;) {
        const char *setting = json_string_value(json_array_get(old, i));
        if (setting && is_overtaken(setting, &task->tenant->ceiling) &&
            json_array_insert(kept, 0, json_array_get(old, i)) < 0)
            return out_of_memory(error);
    }
    return 0;
}

/* It was admitted with these, so a higher ceiling does not raise them. */
static void keep_limits(const struct box *box, struct strings *settings)
{
    static const char *const limits[][2] = {{"millicores", "resources.cpu"},
                                            {"memory_bytes", "resources.memory_mb"},
                                            {"storage_bytes", "resources.storage_mb"}};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        const struct field *field = field_by_key(limits[i][1]);
        uint64_t old = (uint64_t)json_number(json_object_get(box->facts, "limits"), limits[i][0]);
        uint64_t kept = smaller(old, *(const uint64_t *)field_value(field, &box->tenant->ceiling));
        if (kept != UNLIMITED && field->quantity.dimension == DIMENSION_BYTES)
            strings_addf(settings, "%s=%" PRIu64 "B", field->key, kept);
        else if (kept != UNLIMITED)
            strings_addf(settings, "%s=%.3f", field->key, (double)kept / CORE_MILLICORES);
    }
}

/* If they cannot be stored, the old ones stay, by which the sandbox is outdated. */
static int take_facts(struct box *box, json_t *changed, struct error *error)
{
    json_t *old = box->facts;
    box->facts = json_copy(old);
    int status =
        json_object_update(box->facts, changed) < 0 ? out_of_memory(error) : box_save(box, error);
    json_decref(status < 0 ? box->facts : old);
    if (status < 0)
        box->facts = old;
    return status;
}

static void finish_change(struct task *task, const json_t *answer, const struct error *failure)
{
    struct error error = *failure;
    bool is_done = answer && take_facts(task->box, task->context, &error) == 0;
    if (is_done)
        connection_answer(task->asker, box_describe(task->box));
    else
        connection_fail(task->asker, &error);
    box_end_change(task->box, is_done || !task->is_servers_own ? NULL : &error);
}

/*
 * The job may store its policy and never answer. So the sandbox is outdated until it does, and its
 * policy would be made anew from the record before it is used.
 */
static int begin_change(struct task *task, task_ending *finish, struct error *error)
{
    struct box *box = task->box;
    json_auto_t *ceiling = json_incref(json_object_get(box->facts, "ceiling"));
    box_set(box, "ceiling", json_string(""));
    if (box_save(box, error) == 0)
        return box_begin_change(task, finish, error);
    box_set(box, "ceiling", json_incref(ceiling));
    return task_abandon(task, error);
}

int box_renew(struct box *box, struct error *error)
{
    auto_strings struct strings settings = {0};
    list_settings(box, true, &settings);
    keep_limits(box, &settings);
    struct task *task = task_new(box->tenant, NULL, DO_RENEW, box, error);
    if (!task)
        return -error->code;
    if (plan_anew(task, &settings, error) < 0) {
        error_prefix(error, "the tenant's policy has changed since the sandbox was made");
        return task_abandon(task, error);
    }
    return begin_change(task, finish_change, error);
}

static struct box *fork_under_way(const struct box *parent)
{
    struct box *box = parent->tenant->boxes;
    while (box && !(box->change && strcmp(json_text(box->facts, "parent"), parent->id) == 0))
        box = box->next;
    return box;
}

/* A refusal has changed nothing, and a renewal would end the sandbox's processes. */
static void finish_network(struct task *task, const json_t *answer, const struct error *failure)
{
    if (!answer && failure->refused) {
        box_set(task->box, "ceiling", json_incref(json_object_get(task->context, "ceiling")));
        box_save(task->box, &(struct error){0});
    }
    finish_change(task, answer, failure);
}

int do_network(struct connection *connection, struct box *box, struct error *error)
{
    const struct order *order = &connection->order;
    auto_strings struct strings settings = {0};
    /* A fork has copied the settings, and has yet to copy the policy that they made. */
    if ((connection->parked_at = fork_under_way(box)))
        return 0;
    list_settings(box, false, &settings);
    for (struct order_field field = {0}; order_next(order, "setting", &field);)
        if (is_route(field.value))
            strings_add(&settings, field.value);
    struct task *task = task_new(box->tenant, connection, DO_NETWORK, box, error);
    if (!task)
        return -error->code;
    if (plan_anew(task, &settings, error) < 0)
        return task_abandon(task, error);
    if (order_flag(order, "notes"))
        json_object_set_new(task->context, "notes", json_of_bytes(order_text(order, "notes")));
    return box_check_size(task->context, error) < 0 ? task_abandon(task, error)
                                                    : begin_change(task, finish_network, error);
}
