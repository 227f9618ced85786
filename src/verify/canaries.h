/* What the probes aim at. All of it is made for one `verify`, and is removed after it. */
#pragma once

#include <stdint.h>

#include "host/caller.h"

struct canary {
    char folder[PATH_MAX]; /* "" if it could not be made */
    char file[PATH_MAX];
};

struct canaries {
    char name[48];   /* that no file has */
    char value[33];  /* that no variable has */
    char secret[33]; /* the same, to stand for the value of each secret */
    struct canary at_home;
    struct canary elsewhere;
    struct canary in_tmp; /* only if the last is not there */
};

/* A home that cannot be written is no error. Call canaries_remove either way. */
int canaries_make(struct canaries *canaries, const struct caller *caller, struct error *error);
void canaries_remove(struct canaries *canaries);

/* These return a socket that never blocks, or a negative errno. */
int canary_bind_loopback(uint16_t *port);
int canary_listen_locally(const char *name, bool is_abstract);
