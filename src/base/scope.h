/* Scope-bound ownership of descriptors and memory, and the few macros that everything uses. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* "unused", because a descriptor that holds a lock does its work by being open. */
#define auto_close __attribute__((cleanup(close_fd), unused))
#define auto_free __attribute__((cleanup(free_pointer)))

/* Closes *fd if it is open and marks it closed. Keeps errno, so it is safe on an error path. */
static inline void close_fd(int *fd)
{
    if (*fd >= 0) {
        int saved = errno;
        close(*fd);
        errno = saved;
    }
    *fd = -1;
}

static inline void free_pointer(void *address)
{
    free(*(void **)address);
}

/* Takes a descriptor out of an auto_close variable. */
static inline int move_fd(int *fd)
{
    int moved = *fd;
    *fd = -1;
    return moved;
}

/* Takes a string out of an auto_free variable. */
static inline char *move_string(char **string)
{
    char *moved = *string;
    *string = NULL;
    return moved;
}

/* errno as a return value. Never 0, so a failure cannot be mistaken for success. */
static inline int negative_errno(void)
{
    int code = errno;
    return code > 0 ? -code : -EIO;
}

/* Turns the -1 of a system call into a negative errno. */
static inline int or_errno(long result)
{
    return result < 0 ? negative_errno() : (int)result;
}
