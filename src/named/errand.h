/* One job of jail/errand.h, from the caller's side. */
#pragma once

#include "base/channel.h"
#include "jail/errand.h"
#include "named/named.h"

struct errand {
    struct named *named;
    const char *path;
    int connection;
    struct fds streams; /* its stdin, stdout and stderr, which block */
};

#define auto_errand __attribute__((cleanup(errand_close)))

/* Ignores SIGPIPE from now on. Call errand_close either way. */
int errand_begin(struct errand *errand, struct named *named, const char *job, const char *path,
                 struct error *error);

/*
 * Closes the streams and waits. `status` is that of this side's work, whose failure is the one
 * to report unless the other side's explains it.
 */
int errand_finish(struct errand *errand, int status, struct error *error);

void errand_close(struct errand *errand);
