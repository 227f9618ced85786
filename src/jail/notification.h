/*
 * A system call that waits for init's answer. The caller can change its memory at any moment, so
 * what is read here may be acted on by init, but must never be the reason to let the call proceed.
 */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct notification {
    int listener;
    struct seccomp_notif request;
};

int notification_receive(int listener, struct notification *call);

/* Ends the call with a result or a negative errno. */
void notification_answer(const struct notification *call, int status);

bool notification_is_waiting(const struct notification *call);

/* Lets the kernel carry the call out. */
void notification_proceed(const struct notification *call);

int notification_read(const struct notification *call, uint64_t address, void *out, size_t size);

/* Reads a path into PATH_MAX bytes. */
int notification_read_path(const struct notification *call, uint64_t address, char *path);

/* An O_PATH handle of the caller's descriptor `fd`, or of its current folder for AT_FDCWD. */
int notification_open_fd(const struct notification *call, int fd);

/* Where the caller's lookup of *path starts. *path is left with what remains to look up. */
int notification_open_start(const struct notification *call, int folder, const char **path);

/* An O_PATH handle of what `path` means to the caller, starting at its descriptor `folder`. */
int notification_open_path(const struct notification *call, int folder, const char *path,
                           int flags);

/* The number after `label` in one of the caller's files in /proc, or a negative errno. */
int notification_read_octal(const struct notification *call, const char *name, const char *label);

/* Gives the caller a copy of `fd`, as `number` unless that is -1. Returns the copy's number. */
int notification_give_fd(const struct notification *call, int fd, int number, bool close_on_exec);
