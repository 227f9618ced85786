/* Reads and checks the audit record, as it stood at one moment. */
#pragma once

#include "audit/files.h"

struct audit_line {
    const char *file;
    size_t number;
    const char *text; /* without its newline */
    size_t length;
};

typedef void audit_visitor(const struct audit_line *line, void *context);

/* Visits every line, the oldest first. Half a line at the very end was never written, and is left
 * out. */
int audit_read(const struct state *state, struct audit_head *head, audit_visitor *visit,
               void *context, struct error *error);

struct audit_verdict {
    struct audit_head head;
    uint64_t lines;
    uint64_t first_seq; /* above 1 once old files have rotated away */
    struct link last;
    size_t problem_count;
    struct strings problems; /* the first few */
};

/* Returns 0 if it could be read, whatever it found. The caller frees `problems`. */
int audit_verify(const struct state *state, struct audit_verdict *verdict, struct error *error);
