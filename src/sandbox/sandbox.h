/* A sandbox's life: create, execute, collect, destroy. Every front end goes this one way. */
#pragma once

#include "jail/idmap.h"
#include "sandbox/storage.h"
#include "sandbox/supervise.h"

enum {
    SOLE_COMMAND = 1 /* its number, in a sandbox that is not lasting */
};

struct placed_file {
    const char *path; /* inside; a relative one starts where the command does */
    const char *content;
    size_t length;
};

struct sandbox_request {
    const struct policy *policy;
    char *const *arguments;        /* with a cell, its program and its code */
    struct cell *cell;             /* may be NULL */
    struct escort *escort;         /* may be NULL */
    const struct lasting *lasting; /* NULL for a sandbox of one command */
    bool insist_on_workdir;        /* share the current folder even if it is a home or /tmp */
    const struct strings
        *steering; /* the policy, result and certificate files, which must not be changed */
    enum output_mode output;
    const char *output_folder; /* where /output is collected, or NULL */
    bool overwrite;
    const int *owner; /* as for the relay */
    bool is_traced;
    bool is_errand;      /* The arguments name a job of jail/errand.h. */
    const char *task_id; /* may be NULL */
    /* For sandbox_make_ahead. Either may be NULL, and so may `steering`. */
    const struct language *interpreter; /* to start at once */
    const int *template_link;           /* a socket to ask for a copy of that (jail/graft.h) */
    /* For sandbox_use. */
    const struct placed_file *files;
    size_t file_count;
};

struct sandbox {
    struct sandbox_request request;
    struct result *result;
    int64_t started_ns;
    bool is_recorded;
    bool has_sent_command; /* which init starts unprompted, unlike code that waits for its input */
    bool is_ahead;
    uint64_t spent_ahead_ms;
    bool is_grafted;
    struct error graft_error;     /* why it is not, if that was tried */
    struct fds waiting;           /* the streams of an interpreter that was started ahead */
    char output_folder[PATH_MAX]; /* without links */
    char own_folders[PATH_MAX];   /* without mounts, where those are */
    char own_alias[PATH_MAX];     /* a shorter way there, or "" */
    struct caller caller;
    struct host_mounts mounts;
    struct state state;
    struct strings no_overlay; /* these two are learnt by trying */
    bool needs_stand_ins;
    struct view view;
    struct idmap idmap;
    struct storage storage;
    struct jail jail;
    struct vm *vm; /* NULL in the other tiers */
    struct watch bounds[BOUND_COUNT];
    struct uplink uplink;
    struct relay relay;
    int signals;
};

/*
 * Runs one command in a fresh sandbox, on this process's streams, and fills in `result`, which
 * comes from result_init. It takes over this process's signals, so the process should be its own.
 */
void sandbox_run(const struct sandbox_request *request, struct result *result);

/*
 * Builds a lasting sandbox, and runs nothing. `result` has its id, and gets the notices. This also
 * takes over the signals. Call sandbox_close either way.
 */
int sandbox_open(struct sandbox *sandbox, const struct sandbox_request *request,
                 struct result *result, struct error *error);

/*
 * Builds a sandbox for one command that is not known yet, and records nothing. It takes over the
 * signals. Call sandbox_close either way.
 */
int sandbox_make_ahead(struct sandbox *sandbox, const struct sandbox_request *request,
                       struct result *result, struct error *error);

/*
 * Runs the command there, on streams that are no terminal. The policy may differ in the times, the
 * size of the output, the code check and the audit level. When this returns, every process has
 * ended, and the result is whole and on record. `failure` is that of sandbox_make_ahead, or NULL.
 */
void sandbox_use(struct sandbox *sandbox, const struct sandbox_request *request,
                 const struct error *failure);

/* A watch for its limits, not yet started. */
struct watch sandbox_watch(struct sandbox *sandbox);

/* Kills every process and waits for the last. */
void sandbox_end(struct sandbox *sandbox);

/* Fills in what is known of a command's result before it runs. */
void sandbox_describe(const struct sandbox *sandbox, const struct watch *watch,
                      struct result *result);

/* Tells, once, of each file that runs later on the host and has come to be in a write grant. */
void sandbox_tell_of_unguarded(struct sandbox *sandbox, struct result *result);

void sandbox_close(struct sandbox *sandbox);

/* Records a run that was refused before it had a policy, if the record can be reached. */
void sandbox_record_refusal(const struct sandbox_request *request, const struct result *result);

/* Lists and keeps the changes, and tells of what would otherwise vanish. The sandbox has ended. */
void sandbox_collect(struct sandbox *sandbox);
