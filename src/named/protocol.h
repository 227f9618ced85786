/*
 * What a caller and a named sandbox's supervisor say to each other, one job to a connection.
 *
 * The caller passes a command's streams on, so a slow reader or a stopped job holds up nobody
 * else. The supervisor keeps the limits, gives the verdict and writes the record. A command whose
 * caller has gone is ended.
 *
 *   CALL_COMMAND, ANSWER_TAKEN, ANSWER_STARTED, ANSWER_ENDED, CALL_CLOSE, ANSWER_RESULT
 *
 * ANSWER_RESULT may come at any point, and ends the job. Only a hang-up before any answer shows
 * that a command has not begun, so only then may its caller send it again.
 */
#pragma once

#include <limits.h>

#include "sandbox/relay.h"

#define SOCKET_FILE "socket"

enum {
    RUNNING_MAX = 48,
    /* So many of the service's errands can always run, however many commands do. */
    ERRAND_PLACES = 20,
    PLACES_MAX =
        RUNNING_MAX + ERRAND_PLACES, /* Init's others are for interpreters and the dying. */
    ADDED_CONTEXTS_MAX = 10,
    CONTEXT_ID_LENGTH = 16,
};

enum call_kind {
    CALL_COMMAND = 1, /* `command`, and a file of words */
    CALL_CELL,        /* the same, in the context that `command` names */
    CALL_SIGNAL,      /* `value` */
    CALL_CANCEL,      /* because of signal `value`; SIGKILL or a second one does not wait */
    CALL_ANSWERED,    /* the driver has replied, with exit code `value` */
    CALL_CLOSE,       /* `testimony`, and the streams that are still open */
    CALL_PAUSE,       /* every process, for as long as the connection lasts */
    CALL_FREEZE,      /* the same until CALL_THAW */
    CALL_THAW,
    CALL_MEASURE, /* ANSWER_DONE has a `load` */
    CALL_STOP_IF_QUIET,
    CALL_WIDEN,   /* a file with a stored policy */
    CALL_CONTEXT, /* `context`. ANSWER_DONE has a file with the list of all, as JSON */
};

/*
 * A context is a place for one interpreter, and lasts as long as the supervisor. Each language has
 * one that cannot be removed, whose id is the language's name.
 */
enum context_change {
    CHANGE_NOTHING,
    CHANGE_ADD,
    CHANGE_RESTART, /* ends its interpreter, and any cell that runs there */
    CHANGE_REMOVE,
};

struct context_call {
    enum context_change change;
    char id[CONTEXT_ID_LENGTH + 1];
    unsigned language; /* these two for CHANGE_ADD */
    char folder[PATH_MAX];
};

static inline int refuse_missing_context(struct error *error)
{
    return refuse_as(error, ENOENT, "the sandbox has no such context");
}

/* The file of words has entries of one of these bytes, then text, then a NUL. */
enum word_key {
    WORD_ARGUMENT = 'a',
    WORD_VARIABLE = 'e',
    WORD_FOLDER = 'f',
    WORD_TASK_ID = 't',
};

struct call {
    char release[16]; /* The supervisor hangs up on any but its own. */
    enum call_kind kind;
    int value;
    union {
        struct testimony testimony;
        struct context_call context;
        struct {
            struct start_request start;
            uint64_t timeout_ms; /* 0: the policy's */
            bool is_held;        /* as in command.h */
            char context[CONTEXT_ID_LENGTH + 1];
        } command;
    };
};

enum answer_kind {
    ANSWER_FAILED = 1, /* `error` */
    ANSWER_DONE,       /* `value` says whether it could be. At the start, with a file of notices */
    ANSWER_STARTED,    /* the descriptors for relay_open. For a cell, `value` is its number */
    ANSWER_STOPPED,    /* as by Ctrl-Z; not again until SIGCONT is sent */
    ANSWER_ENDED,      /* `value`: by itself */
    ANSWER_RESULT,     /* a file with the result; `value` is the exit code */
    ANSWER_RUNNING,    /* only for a held command: `value` is its pid inside */
    ANSWER_TAKEN,      /* the command is about to begin */
};

/* What the whole sandbox uses now. */
struct load {
    uint64_t cpu_ms;
    uint64_t memory_bytes;
    uint64_t shared_bytes;
    uint64_t storage_bytes;
};

struct answer {
    enum answer_kind kind;
    int value;
    bool self_evident;
    bool state_kept;
    union {
        struct error error;
        struct load load;
    };
};
