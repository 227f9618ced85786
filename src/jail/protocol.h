/* What the supervisor and init say to each other. The channel's end is init's order to die. */
#pragma once

#include <sched.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/error.h"

enum {
    STREAM_COUNT = 3
};

enum stream_kind {
    STREAM_PIPE,
    STREAM_TERMINAL,
    STREAM_WITH_STDOUT, /* stderr shares stdout's pipe, which keeps their order */
};

enum message_kind {
    /* To init. */
    MESSAGE_MAPPED = 1, /* your ids are mapped */
    MESSAGE_LIMITS,     /* `limits`, and the file by which to join each cgroup */
    MESSAGE_START,      /* `start`, and a file with the folder, arguments and environment */
    MESSAGE_SIGNAL,     /* send signal `value` to the command's process group */
    MESSAGE_PAUSE,
    MESSAGE_RESUME,
    /* From init. */
    MESSAGE_FAILED,       /* `error`; `value` is the mount that was refused an overlay, or -1 */
    MESSAGE_OUTLET,       /* a socket for the gateway; `value` is its enum outlet_kind */
    MESSAGE_READY,        /* the descriptors of enum ready_fd */
    MESSAGE_STARTED,      /* one for each STREAM_PIPE in order, then the terminal if there is one */
    MESSAGE_NOT_EXECUTED, /* `value` is the errno of exec */
    MESSAGE_NOT_CONFINED, /* so it was not executed either; `value` is an errno */
    MESSAGE_STOPPED,      /* a command on a terminal was stopped, as by Ctrl-Z */
    MESSAGE_EXITED,       /* `value` is the wait status; `bytes_wanted`, with `bytes_wanted` */
    MESSAGE_UNCOVERED,    /* mount `value` of the plan has gone; if it was a mask, init exits */
    MESSAGE_REFUSED_CALL, /* `value` is for refused_call_name */
};

enum ready_fd {
    READY_SCRATCH,
    READY_PROC,
    READY_MOUNTS,  /* in a container */
    READY_SEGMENTS /* may be missing */
};

/* What init enforces itself, for want of a cgroup. */
struct fallback_limits {
    uint64_t tasks; /* 0: none */
    bool narrow_cores;
    cpu_set_t cores;
};

struct start_request {
    uint32_t argument_count;
    uint32_t variable_count;
    enum stream_kind streams[STREAM_COUNT];
    bool is_last; /* If it succeeds, init exits without waiting to be told. */
    struct termios settings;
    struct winsize size;
};

struct message {
    enum message_kind kind;
    uint32_t command; /* the supervisor's number for it */
    int value;
    union {
        struct error error; /* the largest comes first, so an initialiser clears all of it */
        struct fallback_limits limits;
        struct start_request start;
        uint64_t bytes_wanted; /* the largest reservation so far */
    };
};

static inline bool start_has_terminal(const struct start_request *start)
{
    return start->streams[0] == STREAM_TERMINAL || start->streams[1] == STREAM_TERMINAL ||
           start->streams[2] == STREAM_TERMINAL;
}
