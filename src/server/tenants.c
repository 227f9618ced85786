#include "server/tenants.h"

#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/json.h"
#include "server/boxes.h"
#include "server/key_files.h"
#include "server/keys.h"
#include "server/log.h"
#include "server/measuring.h"
#include "server/snapshots.h"

struct tenant *tenant_with_id(const struct server *server, json_int_t id)
{
    struct tenant *tenant = server->tenants;
    while (tenant && tenant->id != id)
        tenant = tenant->next;
    return tenant;
}

uint64_t tenant_most_connections(const struct tenant *tenant)
{
    const struct server *server = tenant->server;
    uint64_t share = server->config.capacity.connections / (server->tenants->next ? 2 : 1);
    return smaller(tenant->terms.quotas.connections, larger(share, 1));
}

static void forget_tenant(struct tenant *tenant)
{
    struct server *server = tenant->server;
    for (struct connection *each = server->connections; each; each = each->next)
        if (each->tenant == tenant) {
            each->tenant = NULL;
            each->scopes = 0;
            each->parked_at = NULL;
            shutdown(each->link, SHUT_RDWR);
        }
    tasks_drop_all(tenant);
    worker_stop(tenant);
    while (tenant->boxes)
        box_free(tenant->boxes);
    struct tenant **place = &server->tenants;
    while (*place != tenant)
        place = &(*place)->next;
    *place = tenant->next;
    footprint_free(&tenant->footprint);
    terms_free(&tenant->terms);
    policy_free(&tenant->ceiling);
    json_decref(tenant->row);
    free(tenant->ceiling_text);
    free(tenant->name);
    free(tenant);
}

/* It stays the tenant's for good, since its files on disk have it. */
static int give_uid(struct tenant *tenant, struct error *error)
{
    const struct server *server = tenant->server;
    json_int_t uid = json_number(tenant->row, "uid");
    if (!server->first_uid)
        return 0;
    if (uid == 0) {
        uid = server->first_uid + tenant->id;
        if (database_run(&server->database, "UPDATE tenants SET uid = ? WHERE id = ?",
                         json_pack("[I,I]", uid, tenant->id), error) < 0)
            return -error->code;
        json_object_set_new(tenant->row, "uid", json_integer(uid));
    }
    tenant->uid = (uint32_t)uid;
    return uid < UINT32_MAX && uid != server->first_uid && caller_can_use_id(tenant->uid, error) > 0
               ? 0
               : fail_plainly(error, EPERM,
                              "its uid %" JSON_INTEGER_FORMAT " cannot be used here. See first_uid",
                              uid);
}

/* One that was stopped for an overlap counts too, or the two could take turns at the folder. */
static int check_against_others(const struct tenant *tenant, struct error *error)
{
    for (const struct tenant *other = tenant->server->tenants; other; other = other->next)
        if (other != tenant && (!other->problem.code || other->overlaps_another) &&
            sharing_check_pair(&tenant->footprint, &other->footprint, error) < 0)
            return -error->code;
    return 0;
}

static int check_sharing(struct tenant *tenant, struct error *error)
{
    const char *state = tenant->server->state->path;
    if (footprint_take(&tenant->footprint, tenant->name, &tenant->ceiling, error) < 0 ||
        sharing_check_shown(&tenant->footprint, state, tenant->uid, error) < 0)
        return -error->code;
    tenant->overlaps_another = check_against_others(tenant, error) < 0;
    return tenant->overlaps_another ? -error->code : 0;
}

static void note_problem(struct tenant *tenant, const struct error *cause)
{
    log_problem("tenant_unusable", tenant->name, cause->message);
    fail_plainly(&tenant->problem, EIO, "the operator must mend this tenant's terms");
}

/* One tenant's bad terms stop only that tenant. */
static void take_row(struct tenant *tenant, json_t *row)
{
    struct digest before = tenant->problem.code ? (struct digest){0} : tenant->ceiling_digest;
    json_incref(row); /* It may be the one that the tenant has. */
    json_decref(tenant->row);
    tenant->row = row;
    struct error error = {0};
    tenant->problem = error;
    tenant->overlaps_another = false;
    bool is_sound = tenant_settle_terms(tenant, &error) >= 0 && give_uid(tenant, &error) >= 0;
    if (is_sound && strcmp(before.hex, tenant->ceiling_digest.hex) == 0)
        return;
    if (!is_sound || check_sharing(tenant, &error) < 0)
        note_problem(tenant, &error);
    /* Nothing runs on under a ceiling that has been lowered. */
    refuse_as(&error, EAGAIN, "the tenant's policy changed while the task was queued");
    worker_stop(tenant);
    tasks_withdraw(tenant, &error);
}

/*
 * At a start it is not known which of two was changed last. If the order of loading chose, a
 * restart could give one the other's folder, and each replica could choose differently.
 */
static void stop_both_of_each_overlap(struct server *server)
{
    struct error error;
    for (struct tenant *tenant = server->tenants; tenant; tenant = tenant->next) {
        if (tenant->problem.code || check_against_others(tenant, &error) == 0)
            continue;
        tenant->overlaps_another = true;
        note_problem(tenant, &error);
    }
}

static int follow_row(struct server *server, json_t *row, struct error *error)
{
    struct tenant *tenant = tenant_with_id(server, json_number(row, "id"));
    if (!tenant) {
        auto_free char *name = strdup(json_text(row, "name"));
        if (!name || !(tenant = calloc(1, sizeof *tenant)))
            return out_of_memory(error);
        *tenant = (struct tenant){.server = server,
                                  .next = server->tenants,
                                  .id = json_number(row, "id"),
                                  .name = move_string(&name),
                                  .worker = -1};
        server->tenants = tenant;
    }
    if (!json_equal(row, tenant->row))
        take_row(tenant, row);
    return 0;
}

static bool has_row(const json_t *rows, json_int_t id)
{
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (json_number(json_array_get(rows, i), "id") == id)
            return true;
    return false;
}

static int read_tenants(struct server *server, struct error *error)
{
    json_auto_t *rows = database_query(
        &server->database, "SELECT id, name, uid, policy, quotas FROM tenants ORDER BY id",
        json_array(), error);
    if (!rows)
        return -error->code;
    for (struct tenant *next, *tenant = server->tenants; tenant; tenant = next) {
        next = tenant->next;
        if (!has_row(rows, tenant->id))
            forget_tenant(tenant);
    }
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (follow_row(server, json_array_get(rows, i), error) < 0)
            return -error->code;
    /* It may be the other one that was mended. */
    for (struct tenant *tenant = server->tenants; tenant; tenant = tenant->next)
        if (tenant->overlaps_another && check_against_others(tenant, &(struct error){0}) == 0)
            take_row(tenant, tenant->row);
    for (struct tenant *tenant = server->tenants; tenant; tenant = tenant->next)
        measure_what_is_owed(tenant);
    return 0;
}

static int read_keys(struct server *server, bool is_start, struct error *error)
{
    json_auto_t *ring = json_object();
    json_auto_t *rows = database_query(&server->database, "SELECT hash, tenant, scopes FROM keys",
                                       json_array(), error);
    int status = rows ? 0 : -error->code;
    for (struct tenant *tenant = server->tenants; status == 0 && tenant; tenant = tenant->next) {
        const struct node *entry = node_member(config_tenants(&server->config), tenant->name);
        status = keys_read_configured(ring, node_member(entry, "keys"), tenant->id, &server->config,
                                      error);
    }
    for (size_t i = 0; status == 0 && i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        /* A key that `tenant add` made may since have gone into the file, for a cluster. */
        if (json_number(json_object_get(ring, json_text(row, "hash")), "tenant") ==
            json_number(row, "tenant"))
            continue;
        status = keys_add(ring, json_text(row, "hash"), json_number(row, "tenant"),
                          json_text(row, "scopes"), error);
    }
    if (status < 0)
        return status;
    /* A slip in one tenant's file must not shut the others out of a server that runs. */
    if (keys_drop_doubles(ring, error) < 0) {
        if (is_start)
            return -error->code;
        log_problem("keys_unreadable", NULL, error->message);
    }
    json_decref(server->keys);
    server->keys = json_incref(ring);
    tasks_follow_keys(server);
    for (struct connection *each = server->connections; each; each = each->next)
        if (each->tenant && each->key.hex[0] && !json_object_get(ring, each->key.hex))
            shutdown(each->link, SHUT_RDWR);
    return 0;
}

static bool key_files_have_changed(struct server *server)
{
    if (now_ms() - server->keys_read_ms < SECOND_MS)
        return false;
    server->keys_read_ms = now_ms();
    return key_files_follow(server->config.key_files);
}

static int follow(struct server *server, bool is_start, struct error *error)
{
    bool has_new_keys = key_files_have_changed(server);
    json_auto_t *rows =
        database_query(&server->database, "PRAGMA data_version", json_array(), error);
    json_int_t version = json_number(json_array_get(rows, 0), "data_version");
    if (!rows || (server->keys && !has_new_keys && version == server->data_version))
        return rows ? 0 : -error->code;
    server->data_version = version;
    return read_tenants(server, error) < 0 ? -error->code : read_keys(server, is_start, error);
}

void tenants_follow_database(struct server *server)
{
    struct error error;
    if (follow(server, false, &error) == 0)
        return;
    /* Any key may have been revoked. */
    if (server->keys)
        log_problem("keys_unreadable", NULL, error.message);
    json_decref(server->keys);
    server->keys = NULL;
}

int tenants_load(struct server *server, struct error *error)
{
    const struct node *listed = config_tenants(&server->config);
    for (size_t i = 0; i < listed->count; i++)
        if (database_run(&server->database,
                         "INSERT INTO tenants (name, created_ms) SELECT ?1, ?2 "
                         "WHERE NOT EXISTS (SELECT 1 FROM tenants WHERE name = ?1)",
                         json_pack("[s,I]", listed->children[i].key, (json_int_t)wall_clock_ms()),
                         error) < 0)
            return -error->code;
    if (key_files_load(server->config.key_files, error) < 0 || follow(server, true, error) < 0)
        return -error->code;
    stop_both_of_each_overlap(server);
    database_sweep(&server->database);
    for (struct tenant *tenant = server->tenants; tenant; tenant = tenant->next) {
        if (boxes_load(tenant, error) < 0 || snapshots_load(tenant, error) < 0)
            return -error->code;
        measure_what_is_owed(tenant);
        /* So that their pools are full by the first request. */
        if (node_member(listed, tenant->name) && !tenant->problem.code)
            worker_start(tenant, &(struct error){0});
    }
    return 0;
}

void tenants_close(struct server *server)
{
    while (server->tenants)
        forget_tenant(server->tenants);
    json_decref(server->keys);
    server->keys = NULL;
}
