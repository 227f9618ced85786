/*
 * Talks to the caller's systemd through systemd's own busctl: the system's for root, and the
 * user's for anyone else. holdfast itself never reads from the bus, and keeps nothing of it open.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    BUSCTL_WORDS_MAX = 48,
    BUSCTL_ANSWER_BYTES = 128
};

/* The words are borrowed. */
struct busctl_call {
    const char *words[BUSCTL_WORDS_MAX];
    size_t count;
    char answer[BUSCTL_ANSWER_BYTES]; /* the start of what busctl printed */
};

#define BUSCTL_ADD(call, ...) busctl_add(call, (const char *[]){__VA_ARGS__, NULL})

void busctl_add(struct busctl_call *call, const char *const *words);

/* Returns 0, -ENOENT if there is no busctl or no bus, -ETIMEDOUT, or another negative errno. */
int busctl_run(struct busctl_call *call, uint64_t deadline_ms);
