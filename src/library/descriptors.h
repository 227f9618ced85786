/*
 * Descriptors made inside someone else's process. All are close-on-exec, and lie above the numbers
 * that a child is given, which a caller may have closed. Failure is a negative errno.
 */
#pragma once

#include <stddef.h>

enum {
    POLICY_FD = 3,
    FIRST_PRIVATE_FD,
};

/* Takes over what a call such as open returned, be it -1. */
int descriptor_lift(int fd);

/* A read-only file in memory. Unlike a pipe, it never makes its writer wait or get SIGPIPE. */
int descriptor_of_bytes(const void *bytes, size_t length);

/* Only the reader is non-blocking. The caller closes both ends, also after a failure. */
int descriptor_pipe(int *reader, int *writer);
