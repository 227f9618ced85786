#include "server/database.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/json.h"
#include "base/path.h"
#include "base/tree.h"
#include "named/named.h"
#include "schema.h"

#define SERVER_FOLDER "server"
#define DATABASE_FILE "state.db"

enum {
    FORMAT_VERSION = 2, /* a replica's. A lone server's stays 1. */
    BUSY_PATIENCE_MS = 5000,
};

static int explain(const struct database *database, struct error *error)
{
    int system = sqlite3_system_errno(database->handle);
    int code = sqlite3_errcode(database->handle) == SQLITE_FULL ? ENOSPC
               : system == ENOSPC || system == EDQUOT           ? system
                                                                : EIO;
    return fail_plainly(error, code, "cannot use the server's " DATABASE_FILE ": %s",
                        sqlite3_errmsg(database->handle));
}

static int run_script(const struct database *database, const char *script, struct error *error)
{
    return sqlite3_exec(database->handle, script, NULL, NULL, NULL) == SQLITE_OK
               ? 0
               : explain(database, error);
}

static int check_format(const struct database *database, struct error *error)
{
    json_auto_t *rows = database_query(database, "PRAGMA user_version", json_array(), error);
    if (!rows)
        return -error->code;
    json_int_t version = json_number(json_array_get(rows, 0), "user_version");
    if (version > FORMAT_VERSION)
        return refuse(error, "%s/" DATABASE_FILE " is of a newer version of holdfast",
                      database->path);
    /* With a log, a commit survives a kill without waiting for the disk. */
    if (run_script(
            database,
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON",
            error) < 0)
        return -error->code;
    return version == 0 ? run_script(database, schema_sql, error) : 0;
}

int database_open(struct database *database, const struct state *state, struct error *error)
{
    char file[PATH_MAX];
    *database = (struct database){.folder = make_folders(state->fd, SERVER_FOLDER, 0700)};
    int status = database->folder;
    if (status >= 0 && (status = path_join(database->path, state->path, SERVER_FOLDER)) == 0)
        status = path_join(file, database->path, DATABASE_FILE);
    if (status < 0)
        return fail(error, -status, "cannot use %s/" SERVER_FOLDER, state->named);
    /* Made here for its mode, which SQLite's other files then get. */
    mknodat(database->folder, DATABASE_FILE, S_IFREG | 0600, 0);
    if (sqlite3_open_v2(file, &database->handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW,
                        NULL) != SQLITE_OK)
        return explain(database, error);
    sqlite3_busy_timeout(database->handle, BUSY_PATIENCE_MS);
    return check_format(database, error);
}

static int bind_values(sqlite3_stmt *statement, const json_t *values)
{
    int outcome = SQLITE_OK;
    for (int i = 0; outcome == SQLITE_OK && i < (int)json_array_size(values); i++) {
        const json_t *value = json_array_get(values, (size_t)i);
        if (json_is_integer(value))
            outcome = sqlite3_bind_int64(statement, i + 1, json_integer_value(value));
        else if (json_is_string(value))
            outcome = sqlite3_bind_text(statement, i + 1, json_string_value(value), -1, NULL);
    }
    return outcome;
}

static json_t *read_row(sqlite3_stmt *statement)
{
    json_t *row = json_object();
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        int type = sqlite3_column_type(statement, i);
        const char *text =
            type == SQLITE_TEXT ? (const char *)sqlite3_column_text(statement, i) : NULL;
        row = json_with(row, sqlite3_column_name(statement, i),
                        type == SQLITE_INTEGER ? json_integer(sqlite3_column_int64(statement, i))
                        : text                 ? json_of_bytes(text)
                                               : json_null());
    }
    return row;
}

json_t *database_query(const struct database *database, const char *sql, json_t *values,
                       struct error *error)
{
    json_auto_t *held = values;
    json_auto_t *rows = held ? json_array() : NULL;
    sqlite3_stmt *statement = NULL;
    int outcome = sqlite3_prepare_v2(database->handle, sql, -1, &statement, NULL);
    if (outcome == SQLITE_OK && (outcome = bind_values(statement, held)) == SQLITE_OK)
        while (rows && (outcome = sqlite3_step(statement)) == SQLITE_ROW)
            rows = json_appended(rows, read_row(statement));
    int status = !rows                    ? out_of_memory(error)
                 : outcome != SQLITE_DONE ? explain(database, error)
                                          : 0;
    sqlite3_finalize(statement);
    return status < 0 ? NULL : json_incref(rows);
}

int database_run(const struct database *database, const char *sql, json_t *values,
                 struct error *error)
{
    json_auto_t *rows = database_query(database, sql, values, error);
    return rows ? sqlite3_changes(database->handle) : -error->code;
}

int database_replica(const struct database *database)
{
    json_auto_t *rows =
        database_query(database, "SELECT number FROM replica", json_array(), &(struct error){0});
    return json_array_size(rows) > 0 ? (int)json_number(json_array_get(rows, 0), "number") : -1;
}

int database_check_replica(const struct database *database, int replica, struct error *error)
{
    int known = database_replica(database);
    if (known < 0 || known == replica)
        return 0;
    return refuse(error,
                  "%s is that of replica %d, whose number is in its sandboxes' ids. Set "
                  "cluster.replica to that, or give replica %d a state folder of its own",
                  database->path, known, replica);
}

/* An older holdfast would cut the longer ids short, so the format tells it to keep away. */
int database_join(const struct database *database, int replica, struct error *error)
{
    char script[256];
    snprintf(script, sizeof script,
             "BEGIN IMMEDIATE; CREATE TABLE replica (number INTEGER NOT NULL); "
             "INSERT INTO replica VALUES (%d); PRAGMA user_version = %d; COMMIT",
             replica, FORMAT_VERSION);
    return database_replica(database) < 0 ? run_script(database, script, error) : 0;
}

/* What killed sandboxes left in /tmp. A tenant's have their ids for their names. */
static bool remove_aliases(int tenant, const char *name)
{
    auto_close int folder = open_beneath(tenant, name, LIST_FOLDER);
    struct listing listing = {.fd = folder};
    bool are_gone = folder >= 0 || folder == -ENOENT;
    for (const struct dirent64 *entry; folder >= 0 && (entry = listing_next(&listing));)
        are_gone &= state_remove_alias(entry->d_name) == 0;
    return are_gone && listing.status == 0;
}

void database_sweep(const struct database *database)
{
    auto_close int parent = open_beneath(database->folder, TENANTS_FOLDER, LIST_FOLDER);
    struct listing listing = {.fd = parent};
    for (const struct dirent64 *entry; parent >= 0 && (entry = listing_next(&listing));) {
        json_auto_t *rows = database_query(database, "SELECT id FROM tenants WHERE id = ?",
                                           json_pack("[s]", entry->d_name), &(struct error){0});
        auto_close int folder = open_beneath(parent, entry->d_name, LIST_FOLDER);
        if (!rows || json_array_size(rows) > 0 || flock(folder, LOCK_EX | LOCK_NB) < 0)
            continue;
        /* The folder is the only record of them, so it stays for a later sweep if one does. */
        if (remove_aliases(folder, SCRATCH_FOLDER) && remove_aliases(folder, SANDBOXES_FOLDER))
            tree_remove(parent, entry->d_name);
    }
}

void database_close(struct database *database)
{
    sqlite3_close(database->handle);
    database->handle = NULL;
    close_fd(&database->folder);
}
