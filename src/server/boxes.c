#include "server/boxes.h"

#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "server/cluster.h"
#include "server/keys.h"
#include "server/measuring.h"

enum {
    FACTS_BYTES_MAX = 256 << 10
};

static const char *const state_names[] = {"absent", "running", "paused"};

struct amounts box_claim(const struct box *box)
{
    const json_t *limits = json_object_get(box->facts, "limits");
    struct amounts claim = claim_of(
        &(struct resources){
            .millicores = (uint64_t)json_number(limits, "millicores"),
            .memory_bytes = (uint64_t)json_number(limits, "memory_bytes"),
            .storage_bytes = (uint64_t)json_number(limits, "storage_bytes"),
        },
        json_is_true(json_object_get(limits, "is_vm")));
    if (claim.of[RESOURCE_STORAGE] != UNLIMITED)
        claim.of[RESOURCE_STORAGE] += (uint64_t)json_number(box->facts, "base_bytes");
    return claim;
}

/* While it is being made its task has the claim, and while it is removed it keeps what it had. */
static void count_usage(struct box *box)
{
    if (box->state == BOX_ABSENT)
        return;
    box->usage = box_claim(box);
    box->usage.of[RESOURCE_TASKS] = 0;
    if (box->state == BOX_PAUSED)
        box->usage.of[RESOURCE_CPU] = 0;
    if (box->state == BOX_PAUSED && !box_has(box, "holds_memory"))
        box->usage.of[RESOURCE_MEMORY] = 0;
}

static struct box *add_box(struct tenant *tenant, json_t *facts, struct error *error)
{
    struct box *box = facts ? calloc(1, sizeof *box) : NULL;
    if (!box) {
        json_decref(facts);
        out_of_memory(error);
        return NULL;
    }
    *box = (struct box){.tenant = tenant, .next = tenant->boxes, .facts = facts};
    return tenant->boxes = box;
}

static int load_box(struct tenant *tenant, const json_t *row, struct error *error)
{
    json_t *facts = json_parse_text(json_text(row, "facts"), 0, NULL);
    if (!facts)
        return fail_plainly(error, EBADMSG, "the record of the sandbox %s is damaged",
                            json_text(row, "id"));
    struct box *box = add_box(tenant, facts, error);
    if (!box)
        return -error->code;
    snprintf(box->id, sizeof box->id, "%s", json_text(row, "id"));
    box->ends_ms = json_number(row, "ends_ms");
    box->facts_bytes = strlen(json_text(row, "facts"));
    for (unsigned state = 0; state < COUNT_OF(state_names); state++)
        if (strcmp(json_text(row, "state"), state_names[state]) == 0)
            box->state = state;
    json_object_del(facts, "holds_memory"); /* No process outlives a server. */
    count_usage(box);
    return 0;
}

/* A fork then forgets its parent, or each start that could not measure would charge that again. */
static void measure_parents(struct tenant *tenant)
{
    for (struct box *box = tenant->boxes; box; box = box->next) {
        if (!json_object_get(box->facts, "parent"))
            continue;
        measure_after_restart(box_of(tenant, json_text(box->facts, "parent")));
        json_object_del(box->facts, "parent");
        box_save(box, &(struct error){0});
    }
}

int boxes_load(struct tenant *tenant, struct error *error)
{
    json_auto_t *rows = database_query(
        &tenant->server->database,
        "SELECT id, state, ends_ms, facts FROM sandboxes WHERE tenant = ? ORDER BY rowid",
        json_pack("[I]", tenant->id), error);
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (load_box(tenant, json_array_get(rows, i), error) < 0)
            return -error->code;
    measure_parents(tenant);
    return rows ? 0 : -error->code;
}

struct box *box_new(struct tenant *tenant, json_t *facts, struct error *error)
{
    struct box *box = add_box(tenant, facts, error);
    struct token tokens[2];
    if (!box)
        return NULL;
    int status = numbered_word(box->id, ID_LENGTH, own_replica(tenant->server));
    if ((status < 0 && fail(error, -status, "cannot get random bytes") < 0) ||
        token_make(&tokens[0], "", error) < 0 || token_make(&tokens[1], "", error) < 0) {
        box_free(box);
        return NULL;
    }
    box_set(box, "access_token", json_string(tokens[0].text));
    box_set(box, "traffic_token", json_string(tokens[1].text));
    return box;
}

struct box *box_of(const struct tenant *tenant, const char *id)
{
    struct box *box = id ? tenant->boxes : NULL;
    while (box && strcmp(box->id, id) != 0)
        box = box->next;
    return box && box->state != BOX_ABSENT ? box : NULL;
}

struct box *box_anywhere(const struct server *server, const char *id)
{
    struct box *box = NULL;
    for (const struct tenant *tenant = server->tenants; tenant && !box; tenant = tenant->next)
        box = box_of(tenant, id);
    return box;
}

bool box_has(const struct box *box, const char *flag)
{
    return json_is_true(json_object_get(box->facts, flag));
}

bool box_is_outdated(const struct box *box)
{
    return box->tenant->problem.code ||
           strcmp(json_text(box->facts, "ceiling"), box->tenant->ceiling_digest.hex) != 0;
}

int box_check_size(const json_t *facts, struct error *error)
{
    return json_dumpb(facts, NULL, 0, JSON_COMPACT) <= FACTS_BYTES_MAX
               ? 0
               : refuse_as(error, EFBIG, "a sandbox's metadata, variables and policy may have %s",
                           phrase_bytes(FACTS_BYTES_MAX).text);
}

void boxes_lose_processes(struct tenant *tenant)
{
    for (struct box *box = tenant->boxes; box; box = box->next)
        if (!box->change && json_object_del(box->facts, "holds_memory") == 0)
            count_usage(box);
}

void box_set(struct box *box, const char *fact, json_t *value)
{
    if (json_object_set_new(box->facts, fact, value) < 0)
        json_object_del(box->facts, fact);
}

int box_save(struct box *box, struct error *error)
{
    count_usage(box);
    auto_free char *facts = json_dumps(box->facts, JSON_COMPACT);
    box->facts_bytes = facts ? strlen(facts) : 0;
    int status =
        database_run(&box->tenant->server->database,
                     "INSERT INTO sandboxes VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (id) "
                     "DO UPDATE SET state = ?3, ends_ms = ?4, facts = ?5 WHERE tenant = ?2",
                     json_pack("[s,I,s,I,s]", box->id, box->tenant->id, state_names[box->state],
                               (json_int_t)box->ends_ms, facts),
                     error);
    return status == 0 ? fail(error, EEXIST, "cannot record the sandbox") : status < 0 ? status : 0;
}

json_t *box_describe(const struct box *box)
{
    json_t *shown = json_copy(box->facts);
    json_object_del(shown, "settings");
    json_object_del(shown, "ceiling");
    json_object_del(shown, "label");
    shown = json_with(shown, "id", json_string(box->id));
    shown = json_with(shown, "state", json_string(state_names[box->state]));
    return json_with(shown, "ends_ms", json_integer(box->ends_ms));
}

int box_begin_change(struct task *task, task_ending *finish, struct error *error)
{
    struct box *box = task->box;
    task->finish = finish;
    int status = task_submit(task, error);
    if (status == 0)
        box->change = task;
    return status;
}

static struct connection *last_parked_at(const struct box *box)
{
    struct connection *found = NULL;
    for (struct connection *each = box->tenant->server->connections; each; each = each->next)
        found = each->parked_at == box ? each : found;
    return found;
}

void box_end_change(struct box *box, const struct error *error)
{
    box->change = NULL;
    for (struct connection *connection; !box->change && (connection = last_parked_at(box));) {
        connection->parked_at = NULL;
        if (error && connection->needs_change)
            connection_fail(connection, error);
        else
            order_carry_out(connection);
    }
}

void box_free(struct box *box)
{
    struct box **place = &box->tenant->boxes;
    while (*place != box)
        place = &(*place)->next;
    *place = box->next;
    box->state = BOX_ABSENT;
    box_end_change(box, NULL);
    tasks_lose_box(box);
    json_decref(box->facts);
    free(box);
}
