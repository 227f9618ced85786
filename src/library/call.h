/*
 * One call of the library: a command line is built, holdfast runs, and its answer is read.
 * The first fault is remembered, so a caller can add many words and check once.
 */
#pragma once

#include <holdfast.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/list.h"

struct call {
    hf_options options;      /* the caller's, at this version's size */
    struct strings words;    /* before the options */
    struct strings operands; /* after them and "--" */
    bool must_finish;        /* once started, it is not cancelled */
    struct error error;
    hf_error *report;
    int thread_cancel_state;
};

#define auto_call __attribute__((cleanup(call_free)))

/* Holds off pthread_cancel until call_free, since it would abandon a running command. */
struct call call_begin(const hf_options *options, hf_error *report);
void call_free(struct call *call);

/* Hands the message of a negative `status` to the library's caller. Returns `status`. */
int call_end(struct call *call, int status);

void call_word(struct call *call, const char *format, ...) PRINTF_LIKE(2, 3);
void call_operands(struct call *call, const char *const *operands);
void call_input(struct call *call, const void *bytes, size_t length);

/* Makes the call fail with EINVAL unless `holds`. Returns `holds`. */
static inline bool call_require(struct call *call, bool holds, const char *message)
{
    if (!holds && !call->error.code)
        refuse(&call->error, "%s", message);
    return holds;
}

/* Runs it with --json. `result` may be NULL. */
int call_for_result(struct call *call, hf_result **result);

/* Runs it for what it prints. */
int call_for_bytes(struct call *call, struct buffer *bytes, size_t max_bytes);
