/* Runs one program to its end, whatever the calling process does with signals and descriptors. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum {
    EXIT_UNKNOWN = -1 /* the caller ignores SIGCHLD, or reaped the child itself */
};

struct child_request {
    char *const *arguments; /* the first is the program's path */
    char *const *environment;
    const char *folder; /* or NULL */
    const char *policy; /* what it finds at POLICY_FD, or NULL */
    const void *input;
    size_t input_bytes;
    size_t max_output_bytes;
    int cancel_fd; /* once this is readable, the child is told to stop */
};

/* The caller frees the buffers, also after a failure. */
struct child_outcome {
    struct buffer output;
    struct buffer complaints; /* the start of its stderr */
    int exit_code;            /* 128 + N for signal N */
    bool cancelled;
};

int child_run(const struct child_request *request, struct child_outcome *outcome,
              struct error *error);
