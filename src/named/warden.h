/* The warden is a named sandbox's supervisor: a process that serves protocol.h until it stops. */
#pragma once

#include "named/linger.h"
#include "named/named.h"
#include "named/protocol.h"
#include "sandbox/sandbox.h"

enum {
    TASKS_MAX = 256,
    CONTEXTS_MAX = LANGUAGE_COUNT + ADDED_CONTEXTS_MAX,
};

_Static_assert(PLACES_MAX + CONTEXTS_MAX < COMMANDS_MAX, "init must have a place for each");

enum phase {
    PHASE_NEW,
    PHASE_PAUSING, /* the sandbox, for a caller that copies its files */
    PHASE_PAUSED,
    PHASE_WAITING, /* for its interpreter, or the end of a pause */
    PHASE_RUNNING,
    PHASE_ENDED, /* the caller is passing on the last output */
    PHASE_DONE,
};

/* How far the warden has gone to end a command. Each step has its time to work. */
enum pressure {
    PRESSURE_NONE,
    PRESSURE_ASKED,
    PRESSURE_ASKED_AGAIN, /* of a cell, whose driver ignores a signal that comes before it begins */
    PRESSURE_ORDERED,
    PRESSURE_INSISTED,
};

struct context {
    char id[CONTEXT_ID_LENGTH + 1]; /* "" if there is none */
    const struct language *language;
    char *folder;   /* NULL for a language's own, which starts where its first cell asks */
    uint32_t birth; /* They are listed in this order. */
};

/* An interpreter that keeps its variables from one cell to the next. */
struct interpreter {
    struct context context;
    unsigned cell_count;
    uint32_t process; /* init's number for it; 0 if there is none */
    pid_t leader;
    struct fds streams; /* stdout, stderr and control, which each cell's caller borrows */
    struct task *task;  /* the one that has them */
    bool is_doomed;     /* to be ended after this cell */
    bool was_lost;      /* the last one ended, and nobody has been told */
};

/* One connection, and the command that it asked for. */
struct task {
    enum phase phase;
    int caller; /* -1 once it has gone */
    uint32_t process;
    pid_t leader;
    struct interpreter *interpreter; /* NULL unless it is a cell */
    struct start_request start;
    bool is_held;
    struct strings arguments;
    struct strings variables;
    char *folder;
    char *task_id;

    struct resources resources;
    uint64_t started_ms;
    uint64_t due_ms; /* its deadline, and then that of the pressure on it */
    enum pressure pressure;
    uint64_t cpu_ms_before;
    uint64_t hits[LIMIT_COUNT]; /* the sandbox's at its start, and then its own */
    bool has_had_company;
    bool is_stopped;
    struct ending ending;
    struct result result;
};

struct warden {
    struct named *named;
    struct sandbox sandbox;
    struct lasting lasting;
    struct result background; /* of the time when no command runs */
    struct watch watch;
    int life;
    int listener;
    int owner;

    struct task *tasks[TASKS_MAX]; /* in the order of their coming */
    size_t task_count;
    struct result *running[PLACES_MAX];
    size_t running_count;
    struct interpreter interpreters[CONTEXTS_MAX];
    uint32_t contexts_made;
    struct lingerers linger;
    uint32_t numbers_given;
    uint32_t start_count;  /* sent to init */
    uint32_t open_starts;  /* those that may have processes; else there is nothing to sample */
    struct strings hidden; /* of the user's files, when it started */
    uint64_t recorded_ms;  /* when the background last went on record */
    bool has_marked_life;
    bool owes_notice; /* of the processes that its last life lost */
    bool is_frozen;   /* Its pause outlasts the callers. */
    bool is_paused;
    uint64_t pause_changed_ms;
    uint64_t pause_cpu_cap_ms; /* what its processes may have used by the pause's end; 0: not set */
    uint64_t active_ms;
    bool is_built;
    bool must_stop;
    bool has_lost_init;
    const char *epitaph; /* of its virtual machine, if that is why */
    bool is_disowned;
};

/* warden_start.c. The caller has the gate, and nothing runs. Adds the notices of the start. */
int warden_start(struct named *named, struct strings *notices, struct error *error);

/* warden.c. Returns when the sandbox has stopped and each task has had its answer. */
void warden_serve(struct warden *warden);
bool warden_is_quiet(const struct warden *warden);
bool warden_awaits_pause(const struct warden *warden);

/* warden_calls.c */
void warden_accept(struct warden *warden);
void warden_take_call(struct warden *warden, struct task *task);
/* Returns whether it was sent. */
bool warden_answer(struct task *task, struct answer answer, const struct fds *fds);

/* task.c */
void task_begin(struct warden *warden, struct task *task);
void task_tell_of_start(struct task *task, const struct fds *streams);
void task_note(struct warden *warden, struct task *task, const struct message *message,
               struct fds *fds);
void task_end(struct warden *warden, struct task *task);
void task_close(struct warden *warden, struct task *task, const struct testimony *testimony);
void task_refuse(struct warden *warden, struct task *task, const struct error *error);
void task_free(struct task *task);

/* task_limits.c */
void task_start_counting(struct warden *warden, struct task *task);
void task_stop_counting(struct warden *warden, struct task *task);
void task_press(struct warden *warden, struct task *task, enum pressure pressure,
                int signal_number);
bool warden_must_watch(const struct warden *warden);
void warden_check_limits(struct warden *warden);
void warden_check_disk(struct warden *warden);
bool warden_is_overfull(const struct warden *warden);

/* warden_contexts.c */
void contexts_begin(struct warden *warden);
struct interpreter *contexts_find(struct warden *warden, const char *id);
void contexts_answer(struct warden *warden, struct task *task, const struct context_call *call);

/* cells.c */
bool cell_take_interpreter(struct warden *warden, struct task *task);
void cell_keep_streams(struct task *task, const struct fds *streams);
void cell_release_interpreter(struct warden *warden, struct task *task);
void interpreter_forget(struct warden *warden, struct interpreter *interpreter);
