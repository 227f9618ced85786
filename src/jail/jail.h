/* A sandbox as the supervisor holds it: one init process, in namespaces or below a keeper. */
#pragma once

#include <sys/resource.h>

#include "host/caller.h"
#include "jail/cgroup.h"
#include "jail/outlets.h"
#include "jail/plan.h"
#include "jail/protocol.h"

struct jail_config {
    const char *id;
    const struct caller *caller;
    const struct host_mounts *mounts;
    const struct resources *resources;
    const struct network_policy *network;
    struct plan *plan;
    unsigned own_tasks;   /* holdfast's processes in the sandbox, on top of the limit */
    struct deputy deputy; /* may be empty */
};

struct overlay {
    int picked;
    bool is_read_only;
};

struct jail {
    int init;     /* a pidfd, of the keeper if there is one */
    pid_t keeper; /* 0 in a container */
    int channel;
    int scratch;
    int proc;                 /* the sandbox's own /proc */
    int segments;             /* its /proc/sysvipc/shm, or -1 */
    int mounts;               /* its mount namespace */
    struct outlets outlets;   /* until the gateway takes them */
    struct overlay *overlays; /* of the host's folders, in a lasting sandbox */
    size_t overlay_count;
    struct cgroup cgroup;
    bool has_landlock;
    bool has_deputy;
    bool unmounts_itself; /* at init's exit, since scratch space on disk is removed right after */
    int refused_overlay;  /* after a failure, the mount that the kernel would not overlay, or -1 */
    int guest_lost;       /* after a failure, the value of MESSAGE_GUEST_LOST, or 0 */
    bool has_given_up;    /* after a failure: it is certain that no command began */
    struct rusage usage;  /* after jail_end */
};

#define JAIL_EMPTY                 \
    ((struct jail){.init = -1,     \
                   .channel = -1,  \
                   .scratch = -1,  \
                   .proc = -1,     \
                   .mounts = -1,   \
                   .segments = -1, \
                   .refused_overlay = -1})

struct jail_command {
    uint32_t number;
    const char *folder;
    char *const *arguments;
    char *const *environment;
    struct start_request request; /* the counts are filled in by jail_start */
    const int *graft;             /* from graft_order; NULL for a command that init forks */
};

/* Starts init, which then confines itself. Call jail_destroy either way. */
int jail_create(struct jail *jail, const struct jail_config *config, struct error *error);

int jail_await_ready(struct jail *jail, struct error *error);

/* Lets the next command see the granted folders as they are now. */
void jail_refresh(const struct jail *jail);

/* Sends a command. Init takes it only once it is confined, so the first need not wait for that. */
int jail_start(struct jail *jail, const struct jail_command *command, struct error *error);

/* Returns the descriptors of MESSAGE_STARTED. */
int jail_await_streams(struct jail *jail, struct fds *streams, struct error *error);

/* For a sandbox that has nothing else to say. Returns the message's value, which is never negative.
 */
int jail_await(struct jail *jail, enum message_kind kind, struct error *error);

/* The same, but it must be the very next message, so no sign of life prolongs the wait. */
int jail_await_next(struct jail *jail, enum message_kind kind, struct error *error);

/* Sends a message that has only descriptors. */
int jail_order(const struct jail *jail, enum message_kind kind, const struct fds *fds,
               struct error *error);

/* Sends a message that has no body. It never waits: if init is not listening, the message is lost.
 */
void jail_tell(const struct jail *jail, enum message_kind kind, uint32_t command, int value);

/* Kills every process, without waiting. */
void jail_kill(const struct jail *jail);

/* Kills every process and waits for the last. The scratch space and the cgroups stay readable. */
void jail_end(struct jail *jail);

void jail_destroy(struct jail *jail);

/* How many cores a CPU limit amounts to, of those that this process may use. */
int jail_core_count(uint64_t millicores);
