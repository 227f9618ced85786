/*
 * A tenant's lasting sandboxes, as the server holds them. Each is a named sandbox of the worker's,
 * whose name is its id. Its facts are:
 *
 *   created_ms, metadata, template, notes   for the API. The notes are the front's own
 *   access_token, traffic_token, public_ports, host
 *   settings, ceiling   the request's part of its policy, and the digest of what that narrowed
 *   limits              {millicores, memory_bytes, storage_bytes}; -1 for none
 *   base_bytes          what it stands on, since a snapshot or a fork
 *   parent              of a fork that is still being made
 *   unmeasured          while it may have a base that base_bytes lacks
 *   on_timeout          "destroy", "pause" or "stop"
 *   lifetime_ms, auto_resume, holds_memory (while paused), label (an MCP client's)
 */
#pragma once

#include "server/tasks.h"

enum box_state {
    BOX_ABSENT, /* being made or removed */
    BOX_RUNNING,
    BOX_PAUSED,
};

struct box {
    struct tenant *tenant;
    struct box *next;
    char id[ID_LENGTH_MAX + 1];
    enum box_state state;
    int64_t ends_ms; /* by the wall clock */
    json_t *facts;
    size_t facts_bytes; /* as they are stored */
    struct amounts usage;
    struct task *change; /* the one at a time that makes, removes or alters it */
};

int boxes_load(struct tenant *tenant, struct error *error);

/* Their worker has gone. */
void boxes_lose_processes(struct tenant *tenant);

/* Takes `facts`. It is absent, with a fresh id and fresh tokens. NULL after a failure. */
struct box *box_new(struct tenant *tenant, json_t *facts, struct error *error);

/* These find none that is absent. */
struct box *box_of(const struct tenant *tenant, const char *id);
struct box *box_anywhere(const struct server *server, const char *id);

bool box_has(const struct box *box, const char *flag);
bool box_is_outdated(const struct box *box);

int box_check_size(const json_t *facts, struct error *error);

/* Takes `value`. */
void box_set(struct box *box, const char *fact, json_t *value);

/* Also brings `usage` up to date, whether or not it could be stored. */
int box_save(struct box *box, struct error *error);

/* What it takes while it runs. */
struct amounts box_claim(const struct box *box);

json_t *box_describe(const struct box *box);

/* Submits a task as its change. That task's `finish` must end with box_end_change. */
int box_begin_change(struct task *task, task_ending *finish, struct error *error);

/* Takes the orders again that waited. With an error, those that needed this change get it. */
void box_end_change(struct box *box, const struct error *error);

void box_free(struct box *box);

/* box_list.c */
order_handler do_describe;
order_handler do_list;

/* box_create.c */
order_handler do_create;
order_handler do_fork;

/* box_policy.c */
order_handler do_network;

/* Narrows today's ceiling by these. Gives the task that policy, and its facts as context. */
int box_plan_policy(struct task *task, const struct strings *settings, struct error *error);

/* Stops it, and puts it under today's ceiling. */
int box_renew(struct box *box, struct error *error);

/* box_life.c */
order_handler do_destroy;
order_handler do_extend;
order_handler do_pause;
order_handler do_resume;
int box_wake(struct box *box, struct error *error);

/* Reads an order's "lifetime-ms", within the tenant's quota. */
int box_read_lifetime(const struct connection *connection, uint64_t *lifetime_ms,
                      struct error *error);

/* Ends those whose time is up, and removes those that are absent. */
void boxes_expire(struct tenant *tenant);
