#include "server/snapshots.h"

#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "server/cluster.h"
#include "server/log.h"
#include "server/measuring.h"

#define COLUMNS "id, name, sandbox, created_ms, bytes"

enum {
    SNAPSHOT_NAME_BYTES_MAX = 128,
};

static const struct database *database_of(const struct tenant *tenant)
{
    return &tenant->server->database;
}

static int count_snapshots(struct tenant *tenant, struct error *error)
{
    json_auto_t *rows =
        database_query(database_of(tenant),
                       "SELECT count(*) AS count, sum(bytes) AS bytes FROM snapshots "
                       "WHERE tenant = ? AND state = 'kept'",
                       json_pack("[I]", tenant->id), error);
    if (!rows)
        return -error->code;
    tenant->snapshot_count = (uint64_t)json_number(json_array_get(rows, 0), "count");
    tenant->snapshot_bytes = (uint64_t)json_number(json_array_get(rows, 0), "bytes");
    return 0;
}

json_t *snapshot_find(const struct tenant *tenant, const char *name, struct error *error)
{
    json_auto_t *rows = database_query(database_of(tenant),
                                       "SELECT " COLUMNS " FROM snapshots WHERE tenant = ?1 AND "
                                       "state = 'kept' AND ?2 IN (id, name) ORDER BY id != ?2",
                                       json_pack("[I,o]", tenant->id, json_of_bytes(name)), error);
    if (rows && json_array_size(rows) == 0)
        refuse_as(error, ENOENT, "the template or snapshot '%.128s' was not found", name);
    return json_incref(json_array_get(rows, 0));
}

static void finish_removing(struct task *task, const json_t *answer, const struct error *failure)
{
    struct error error = *failure;
    if (answer &&
        database_run(database_of(task->tenant), "DELETE FROM snapshots WHERE id = ?",
                     json_pack("[O]", task->context), &error) >= 0 &&
        count_snapshots(task->tenant, &error) == 0)
        connection_answer(task->asker, json_object());
    else
        connection_fail(task->asker, &error);
}

static int remove_snapshot(struct tenant *tenant, struct connection *asker, const char *id,
                           struct error *error)
{
    struct task *task = task_new(tenant, asker, DO_REMOVE_SNAPSHOT, NULL, error);
    if (!task)
        return -error->code;
    /*
     * Without its source, a restart does not take it for one that was being made. On a full disk
     * this fails, and removing the files is what makes room for the last step.
     */
    database_run(database_of(tenant),
                 "UPDATE snapshots SET state = 'absent', sandbox = '' WHERE id = ?",
                 json_pack("[s]", id), &(struct error){0});
    order_add(&task->order, "snapshot", id);
    task->context = json_string(id);
    task->finish = finish_removing;
    return task_submit(task, error);
}

int do_remove_snapshot(struct connection *connection, struct box *box, struct error *error)
{
    (void)box;
    const char *name = order_text(&connection->order, "snapshot");
    json_auto_t *row = snapshot_find(connection->tenant, name ? name : "", error);
    return row ? remove_snapshot(connection->tenant, connection, json_text(row, "id"), error)
               : -error->code;
}

int do_find_snapshot(struct connection *connection, struct box *box, struct error *error)
{
    (void)box;
    const char *name = order_text(&connection->order, "snapshot");
    json_t *row = snapshot_find(connection->tenant, name ? name : "", error);
    return row ? connection_answer(connection, row) : -error->code;
}

int do_unname(struct connection *connection, struct box *box, struct error *error)
{
    (void)box;
    const char *name = order_text(&connection->order, "name");
    if (database_run(database_of(connection->tenant),
                     "UPDATE snapshots SET name = NULL "
                     "WHERE tenant = ? AND name = ? AND created_ms < ?",
                     json_pack("[I,o,I]", connection->tenant->id, json_of_bytes(name ? name : ""),
                               (json_int_t)order_number(&connection->order, "before-ms", 0)),
                     error) < 0)
        return -error->code;
    return connection_answer(connection, json_object());
}

int snapshots_load(struct tenant *tenant, struct error *error)
{
    json_auto_t *rows =
        database_query(database_of(tenant),
                       "SELECT id, sandbox FROM snapshots WHERE tenant = ? AND state != 'kept'",
                       json_pack("[I]", tenant->id), error);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        measure_after_restart(box_of(tenant, json_text(row, "sandbox")));
        if (remove_snapshot(tenant, NULL, json_text(row, "id"), error) < 0)
            log_problem("removal_failed", tenant->name, error->message);
    }
    return rows ? count_snapshots(tenant, error) : -error->code;
}

/* One statement keeps it, and moves its name over from any other. */
static json_t *keep(struct task *task, const json_t *answer, struct error *error)
{
    const char *id = json_text(task->context, "id");
    json_int_t bytes = json_number(answer, "base_bytes");
    if (task->box)
        box_set(task->box, "base_bytes", json_integer(json_number(answer, "parents_base_bytes")));
    if ((task->box && box_save(task->box, error) < 0) ||
        database_run(database_of(task->tenant),
                     "UPDATE snapshots SET name = iif(id = ?1, ?2, NULL), "
                     "state = iif(id = ?1, 'kept', state), bytes = iif(id = ?1, ?3, bytes) "
                     "WHERE tenant = ?4 AND (id = ?1 OR name = ?2)",
                     json_pack("[s,O?,I,I]", id, json_object_get(task->context, "name"), bytes,
                               task->tenant->id),
                     error) < 0 ||
        count_snapshots(task->tenant, error) < 0)
        return NULL;
    return snapshot_find(task->tenant, id, error);
}

static void finish_saving(struct task *task, const json_t *answer, const struct error *failure)
{
    struct error error = *failure;
    json_t *row = answer ? keep(task, answer, &error) : NULL;
    if (row) {
        connection_answer(task->asker, row);
    } else {
        connection_fail(task->asker, &error);
        measure_again(task, task->box);
        remove_snapshot(task->tenant, NULL, json_text(task->context, "id"), &error);
    }
    if (task->box)
        box_end_change(task->box, NULL);
}

static int check_name(const char *name, struct error *error)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:";
    if (name && is_plain_template(name))
        return refuse(error, "%s is the name of the plain template. Choose another", name);
    if (!name ||
        (name[0] && strlen(name) <= SNAPSHOT_NAME_BYTES_MAX && !name[strspn(name, allowed)]))
        return 0;
    return refuse(error, "a snapshot's name has up to %d letters, digits and any of . _ - :",
                  SNAPSHOT_NAME_BYTES_MAX);
}

int do_snapshot(struct connection *connection, struct box *box, struct error *error)
{
    struct tenant *tenant = connection->tenant;
    const char *name = order_text(&connection->order, "name");
    char id[ID_LENGTH_MAX + 1];
    if (check_name(name, error) < 0)
        return -error->code;
    if (numbered_word(id, ID_LENGTH, own_replica(tenant->server)) < 0)
        return fail(error, errno, "cannot get random bytes");
    struct task *task =
        task_new(tenant, connection, box ? DO_SNAPSHOT : DO_IMPORT_SNAPSHOT, box, error);
    if (!task)
        return -error->code;
    order_add(&task->order, "snapshot", id);
    for (size_t i = 0; i < tenant->ceiling.commands.count; i++)
        order_add(&task->order, "listed-command", tenant->ceiling.commands.items[i]);
    ask_to_measure(task);
    task->context = json_pack("{s:s,s:s*}", "id", id, "name", name);
    task->claim.of[RESOURCE_TASKS] = task->claim.of[RESOURCE_SNAPSHOTS] = 1;
    uint64_t *most_bytes = &task->claim.of[RESOURCE_STORAGE];
    *most_bytes = box ? box->usage.of[RESOURCE_STORAGE] : 0;
    if ((!box && snapshot_plan_import(task, most_bytes, error) < 0) ||
        schedule_check(task, error) < 0 ||
        database_run(
            database_of(tenant), "INSERT INTO snapshots VALUES (?, ?, 'absent', NULL, ?, ?, 0)",
            json_pack("[s,I,s,I]", id, tenant->id, box ? box->id : "", (json_int_t)wall_clock_ms()),
            error) < 0)
        return task_abandon(task, error);
    task->finish = finish_saving;
    return box ? box_begin_change(task, finish_saving, error) : task_submit(task, error);
}

static json_t *text_or_null(const struct order *order, const char *name)
{
    return order_flag(order, name) ? json_of_bytes(order_text(order, name)) : json_null();
}

int do_list_snapshots(struct connection *connection, struct box *box, struct error *error)
{
    (void)box;
    const struct order *order = &connection->order;
    size_t limit = larger(smaller(order_number(order, "limit", PAGE_MAX), PAGE_MAX), 1);
    json_auto_t *rows = database_query(
        database_of(connection->tenant),
        "SELECT " COLUMNS ", printf('%020d%s', created_ms, id) AS cursor FROM snapshots "
        "WHERE tenant = ?1 AND state = 'kept' AND (?2 IS NULL OR sandbox = ?2) "
        "AND (?3 IS NULL OR ?3 IN (id, name) OR instr(name, ?3 || ':') = 1) "
        "AND (?4 IS NULL OR cursor < ?4) ORDER BY cursor DESC LIMIT ?5",
        json_pack("[I,o,o,o,I]", connection->tenant->id, text_or_null(order, "of-sandbox"),
                  text_or_null(order, "name"), text_or_null(order, "after"), (json_int_t)limit + 1),
        error);
    if (!rows)
        return -error->code;
    bool has_more = json_array_remove(rows, limit) == 0;
    return connection_answer(
        connection,
        json_pack("{s:O,s:s?}", "items", rows, "next",
                  has_more ? json_text(json_array_get(rows, limit - 1), "cursor") : NULL));
}
