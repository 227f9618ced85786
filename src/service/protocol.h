/*
 * What the service's processes ask of each other. docs/architecture.md draws them.
 *
 * A front sends the server an order whose "do" is a verb below. The server either answers, or
 * admits a job and returns PACKET_JOB: a link to a fresh process of the tenant's worker. The front
 * then sends that job its details, and the server never sees them. Closing the link cancels the
 * job.
 */
#pragma once

#include <stdint.h>

#include "policy/admit.h"
#include "sandbox/result.h"

#define SERVER_PROGRAM "holdfast-server"
#define FRONT_PROGRAM "holdfast-front"
#define WORKER_PROGRAM "holdfast-worker"

enum {
    STATUS_COUNT = STATUS_STORAGE_LIMIT + 1,
    SERVICE_LINK_FD = 3, /* where a front or a worker finds its link to the server */
    ORDER_BYTES_MAX = 1 << 20,
    PAGE_MAX = 1000, /* items of a list */
    PAGE_BYTES_MAX = 1 << 20,
    JSON_BODY_BYTES_MAX = 16 << 20,
    DETAILS_BYTES_MAX = 2 * JSON_BODY_BYTES_MAX,
};

/* Answered by the server. All but the first three act for whoever was last identified. */
#define DO_IDENTIFY "identify"
#define DO_NOTE "note" /* The request has ended. This alone has no answer. */
#define DO_READY "ready"
#define DO_RESERVE "reserve" /* memory for a large body, until the note */
#define DO_METRICS "metrics"
#define DO_POLICY "policy"
#define DO_CANCEL "cancel"
#define DO_CREATE "create"
#define DO_DESCRIBE "describe"
#define DO_LIST "list"
#define DO_DESTROY "destroy"
#define DO_EXTEND "extend"
#define DO_PAUSE "pause"
#define DO_RESUME "resume"
#define DO_FORK "fork"
#define DO_NETWORK "network"
#define DO_SNAPSHOT "snapshot"
#define DO_LIST_SNAPSHOTS "list-snapshots"
#define DO_REMOVE_SNAPSHOT "remove-snapshot"

/*
 * A snapshot as a stream (transfer/format.h). web/transfer.h has the front's side of both ways.
 *
 * Out: a job, for the order's "snapshot". It sends PACKET_STREAMS with a pipe to read to its end,
 * and then its answer.
 *
 * In: DO_IMPORT_SNAPSHOT, which takes a "name" and answers like DO_SNAPSHOT, or DO_CREATE. The
 * order has the two fields below, from the stream's first line, and is admitted by them. For
 * DO_CREATE they take the place of any "snapshot": the layers become that sandbox's own bases, and
 * no snapshot is made. The server sends PACKET_JOB, and that job PACKET_STREAMS with a pipe to fill
 * and close. The answer then comes from the server, whatever became of the job.
 */
#define DO_EXPORT_SNAPSHOT "export-snapshot"
#define DO_IMPORT_SNAPSHOT "import-snapshot"
#define STREAM_BYTES_FIELD "stream-bytes"
#define STREAM_IMAGE_FIELD "stream-image" /* absent for the host's system */

/* Jobs in a fresh sandbox. The order may narrow the "policy", and has terms of admission. */
#define DO_RUN "run"
#define DO_RUN_CODE "run-code"

/* Jobs in the order's "sandbox". */
#define DO_EXEC "exec"
#define DO_EVAL "eval"
#define DO_TOOL "tool"
#define DO_MEASURE "measure"
#define DO_ERRAND "errand" /* a file operation */
#define DO_PORT "port"
#define DO_PROCESS "process"
#define DO_CONTEXT "context"

#define DO_AUDIT "audit"

/* The server has a worker do these for itself, as it does those of its verbs that touch files. */
#define DO_RENEW "renew"
#define DO_WEIGH_BASES "weigh-bases"

#define PLAIN_TEMPLATE "base"

/* E2B's names for a sandbox on the host's own system. Any other template is a snapshot. */
static inline bool is_plain_template(const char *name)
{
    return is_one_of(name, (const char *const[]){PLAIN_TEMPLATE, "code-interpreter-v1", NULL});
}

/* What a job tells the server as it ends a command. */
struct report {
    enum status status;
    uint64_t duration_ms;
    uint64_t cpu_ms;
    uint64_t memory_peak_bytes;
    uint64_t connections;
    uint64_t network_refusals;
    uint64_t limits_survived;
    enum risk_class level; /* these two of a fresh task */
    enum admission_verdict verdict;
    bool was_pooled;   /* its sandbox was made ahead */
    bool was_template; /* its interpreter is a fork of the template */
};
