/*
 * Reads and writes on the caller's streams that never hold the supervisor up for long. The streams
 * are shared with other programs and cannot be made non-blocking, so a timer interrupts instead.
 * Each returns a count, or a negative errno: -EAGAIN if nothing could be done in time.
 */
#pragma once

#include <sys/types.h>

ssize_t brief_read(int fd, void *bytes, size_t length);
ssize_t brief_write(int fd, const void *bytes, size_t length);
