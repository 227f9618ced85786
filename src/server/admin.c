#include "server/admin.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "audit/link.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "named/named.h"
#include "named/stored_policy.h"
#include "policy/load.h"
#include "server/keys.h"
#include "server/settings.h"
#include "server/sharing.h"
#include "view/parts.h"

enum {
    WORKER_END_PATIENCE_MS = 15000,
    WORKER_END_STEP_US = 20000,
};

static int print(struct buffer *text, struct error *error)
{
    int status = text->failed ? -ENOMEM : write_all(STDOUT_FILENO, text->data, text->length);
    return status < 0 ? fail(error, -status, "cannot write to stdout") : 0;
}

/* A server hides the secrets' files that it knows of when it starts, and this may come later. */
static int check_secrets_out_of_sight(const struct secrets *secrets, struct error *error)
{
    char real[PATH_MAX];
    for (size_t i = 0; i < secrets->count; i++) {
        const char *file = secrets->items[i].file;
        if (file && is_in_system(realpath(file, real) ? real : file))
            return refuse(error,
                          "%s is in a system folder, which other tenants' running sandboxes see. "
                          "Keep it elsewhere, or name this tenant in the server's configuration",
                          file);
    }
    return 0;
}

static int read_policy(const char *path, char **stored, struct error *error)
{
    __attribute__((cleanup(policy_free))) struct policy policy;
    __attribute__((cleanup(terms_free))) struct terms terms = {0};
    auto_buffer struct buffer text = {0};
    char real[PATH_MAX];
    struct origin origin;
    policy_init(&policy);
    int status = realpath(path, real) ? read_file(AT_FDCWD, real, &text, POLICY_MAX_BYTES + 1)
                                      : negative_errno();
    if (status < 0)
        return fail(error, -status, "cannot read %s", path);
    path_clean(origin.folder, real, "..");
    caller_named_home(origin.home);
    if (policy_load(&policy, path, buffer_text(&text), text.length, &origin, error) < 0 ||
        terms_set_policy(&terms, &policy, error) < 0 ||
        check_secrets_out_of_sight(&policy.network.databases.sources, error) < 0 ||
        check_secrets_out_of_sight(&policy.network.secrets, error) < 0)
        return -error->code;
    return (*stored = json_dumps(terms.policy, JSON_COMPACT)) ? 0 : out_of_memory(error);
}

static int read_footprint(struct footprint *footprint, const char *name, const char *text,
                          struct error *error)
{
    json_auto_t *stored = json_parse_text(text, 0, NULL);
    __attribute__((cleanup(policy_free))) struct policy policy;
    return stored_policy_load(&policy, stored, error) < 0
               ? -error->code
               : footprint_take(footprint, name, &policy, error);
}

/* The server would stop the tenant, and say so only in its log. It alone knows its file and PATH.
 */
static int check_sharing(const struct database *database, const char *name, const char *policy,
                         struct error *error)
{
    auto_footprint struct footprint own = {0};
    if (read_footprint(&own, name, policy, error) < 0 || sharing_check_system(&own, error) < 0)
        return -error->code;
    json_auto_t *rows = database_query(
        database, "SELECT name, policy FROM tenants WHERE name != ? AND policy IS NOT NULL",
        json_pack("[s]", name), error);
    for (size_t i = 0; own.used.count > 0 && i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        auto_footprint struct footprint other = {0};
        if (read_footprint(&other, json_text(row, "name"), json_text(row, "policy"), error) == 0 &&
            sharing_check_pair(&own, &other, error) < 0)
            return -error->code;
    }
    return rows ? 0 : -error->code;
}

static int print_key(const char *name, const struct token *key, const char *hash, bool as_json,
                     struct error *error)
{
    auto_buffer struct buffer text = {0};
    json_auto_t *object = json_pack("{s:s,s:s,s:s%}", "tenant", name, "key", key->text, "key_id",
                                    hash, (size_t)KEY_ID_LENGTH);
    if (as_json)
        json_append_line(&text, object);
    else
        buffer_printf(&text, "%s\n", key->text);
    return print(&text, error);
}

int admin_add(const struct database *database, const struct order *words, struct error *error)
{
    const char *name = order_text(words, "name");
    const char *quotas = order_text(words, "quotas");
    const char *scopes = order_flag(words, "scopes") ? order_text(words, "scopes") : DEFAULT_SCOPES;
    auto_free char *policy = NULL;
    struct token key;
    if (name_check("tenant", name, error) < 0 || scopes_parse(scopes, error) < 0 ||
        (quotas && quotas_read_text(&(struct quotas){0}, quotas, error) < 0) ||
        (order_flag(words, "policy") &&
         read_policy(order_text(words, "policy"), &policy, error) < 0) ||
        token_make(&key, KEY_PREFIX, error) < 0)
        return -error->code;
    struct digest hash = digest_of(key.text, strlen(key.text));
    json_int_t now = wall_clock_ms();
    if (database_replica(database) >= 0)
        fprintf(stderr,
                "holdfast: this key and these terms hold on replica %d alone. For the whole "
                "cluster, put {sha256: %s} under tenants.%s.keys in the configuration\n",
                database_replica(database), hash.hex, name);
    /* A key that could not be shown is not kept. */
    if (database_run(database, "BEGIN IMMEDIATE", json_array(), error) < 0 ||
        (policy && check_sharing(database, name, policy, error) < 0) ||
        database_run(
            database,
            "INSERT INTO tenants (name, created_ms, policy, quotas) VALUES (?1, ?2, ?3, ?4) "
            "ON CONFLICT (name) DO UPDATE "
            "SET policy = coalesce(?3, policy), quotas = coalesce(?4, quotas)",
            json_pack("[s,I,s?,s?]", name, now, policy, quotas), error) < 0 ||
        database_run(database, "INSERT INTO keys SELECT ?, id, ?, ? FROM tenants WHERE name = ?",
                     json_pack("[s,s,I,s]", hash.hex, scopes, now, name), error) < 0 ||
        print_key(name, &key, hash.hex, order_flag(words, "json"), error) < 0)
        return -error->code;
    return database_run(database, "COMMIT", json_array(), error) < 0 ? -error->code : 0;
}

static void append_for_person(struct buffer *text, const json_t *tenant)
{
    const json_t *keys = json_object_get(tenant, "keys");
    buffer_printf(text,
                  "%s: sandboxes %" JSON_INTEGER_FORMAT ", snapshots %" JSON_INTEGER_FORMAT "\n",
                  json_text(tenant, "name"), json_number(tenant, "sandboxes"),
                  json_number(tenant, "snapshots"));
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const json_t *key = json_array_get(keys, i);
        buffer_printf(text, "  key %s  %s  %s\n", json_text(key, "id"), json_text(key, "created"),
                      json_text(key, "scopes"));
    }
}

int admin_list(const struct database *database, const struct order *words, struct error *error)
{
    json_auto_t *tenants = database_query(
        database,
        "SELECT id, name, uid, quotas, "
        "(SELECT count(*) FROM sandboxes WHERE tenant = t.id AND state != 'absent') AS sandboxes, "
        "(SELECT count(*) FROM snapshots WHERE tenant = t.id AND state != 'absent') AS snapshots "
        "FROM tenants AS t ORDER BY name",
        json_array(), error);
    auto_buffer struct buffer text = {0};
    for (size_t i = 0; i < json_array_size(tenants); i++) {
        json_t *tenant = json_array_get(tenants, i);
        json_t *keys = database_query(
            database,
            "SELECT substr(hash, 1, ?) AS id, scopes, "
            "strftime('%Y-%m-%dT%H:%M:%SZ', created_ms / 1000, 'unixepoch') AS created "
            "FROM keys WHERE tenant = ? ORDER BY created_ms",
            json_pack("[i,I]", KEY_ID_LENGTH, json_number(tenant, "id")), error);
        if (!keys || json_object_set_new(tenant, "keys", keys) < 0)
            return keys ? out_of_memory(error) : -error->code;
        if (!order_flag(words, "json"))
            append_for_person(&text, tenant);
    }
    if (order_flag(words, "json"))
        json_append_line(&text, tenants);
    return tenants ? print(&text, error) : -error->code;
}

int admin_remove(const struct database *database, const struct order *words, struct error *error)
{
    const char *name = order_text(words, "name");
    if (name_check("tenant", name, error) < 0)
        return -error->code;
    json_auto_t *rows = database_query(database, "DELETE FROM tenants WHERE name = ? RETURNING id",
                                       json_pack("[s]", name), error);
    if (json_array_size(rows) == 0)
        return rows
                   ? refuse(error, "there is no tenant '%s'. `holdfast tenant ls` lists them", name)
                   : -error->code;
    char folder[PATH_MAX];
    path_format(folder, TENANTS_FOLDER "/%" JSON_INTEGER_FORMAT,
                json_number(json_array_get(rows, 0), "id"));
    for (uint64_t deadline_ms = now_ms() + WORKER_END_PATIENCE_MS; now_ms() < deadline_ms;
         usleep(WORKER_END_STEP_US)) {
        database_sweep(database);
        if (faccessat(database->folder, folder, F_OK, 0) < 0)
            return 0;
    }
    return fail_plainly(error, EBUSY,
                        "%s is removed, but its files are in use or cannot be deleted. The "
                        "server's next start tries again",
                        name);
}

int admin_revoke(const struct database *database, const struct order *words, struct error *error)
{
    const char *given = order_text(words, "name");
    struct digest hash = digest_of(given, strlen(given));
    int count =
        database_run(database, "DELETE FROM keys WHERE hash = ? OR substr(hash, 1, ?) = ?",
                     json_pack("[s,i,o]", hash.hex, KEY_ID_LENGTH, json_of_bytes(given)), error);
    if (count != 0)
        return count < 0 ? count : 0;
    return refuse(error, "there is no such key. `holdfast tenant ls` lists their ids. One in the "
                         "configuration file is revoked by taking it out and restarting");
}
