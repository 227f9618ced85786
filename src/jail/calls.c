#include "jail/calls.h"

#include <string.h>
#include <sys/syscall.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/list.h"
#include "base/tree.h"
#include "jail/refusals.h"
#include "jail/renames.h"

/* Each waiting call is a thread of the command's, so the process limit is the usual bound. */
enum {
    WAITING_MAX = 65536
};

typedef int job(const struct calls *calls, const struct notification *call);

void calls_refuse(const struct calls *calls, const struct notification *call)
{
    struct refusal refusal = refusal_for(&call->request.data);
    struct message report = {.kind = MESSAGE_REFUSED_CALL, .value = refusal.index};
    if (refusal.index >= 0)
        channel_send(calls->channel, &report, sizeof report, NULL);
    notification_answer(call, -refusal.code);
}

static int rename_folder(const struct calls *calls, const struct notification *call)
{
    (void)calls;
    return rename_carry_out(call);
}

static int open_chmod_target(const struct notification *call)
{
    const struct seccomp_data *data = &call->request.data;
    if (data->nr == SYS_fchmod)
        return (int)data->args[0] < 0 ? -EBADF : notification_open_fd(call, (int)data->args[0]);
    bool at = data->nr == SYS_fchmodat;
    char path[PATH_MAX];
    int status = notification_read_path(call, data->args[at], path);
    return status < 0 ? status
                      : notification_open_path(call, at ? (int)data->args[0] : AT_FDCWD, path, 0);
}

/* A folder keeps setgid, which only hands its group down. */
int calls_chmod_plainly(int handle, mode_t mode)
{
    struct stat info;
    if (fstat(handle, &info) < 0)
        return negative_errno();
    return chmod_handle(handle,
                        mode & (ACCESSPERMS | S_ISVTX | (S_ISDIR(info.st_mode) ? S_ISGID : 0)));
}

static int chmod_without_setuid(const struct calls *calls, const struct notification *call)
{
    (void)calls;
    const struct seccomp_data *data = &call->request.data;
    auto_close int target = open_chmod_target(call);
    return target < 0
               ? target
               : calls_chmod_plainly(target, (mode_t)data->args[data->nr == SYS_fchmodat ? 2 : 1]);
}

/* Where a set of cores is the CPU limit, a process may choose only among them. */
int calls_narrow_affinity(const struct calls *calls, const struct notification *call)
{
    const struct seccomp_data *data = &call->request.data;
    cpu_set_t wanted;
    CPU_ZERO(&wanted);
    int status = notification_read(call, data->args[2], &wanted,
                                   smaller((unsigned)data->args[1], sizeof wanted));
    if (status < 0)
        return status;
    CPU_AND(&wanted, &wanted, &calls->limits.cores);
    pid_t target = (pid_t)data->args[0] ? (pid_t)data->args[0] : (pid_t)call->request.pid;
    return or_errno(sched_setaffinity(target, sizeof wanted, &wanted));
}

/* The calls that take ids: `kinds` has a "u" or "g" for each argument that is one. */
static const struct {
    int number;
    const char *kinds;
} id_calls[] = {
#ifdef SYS_chown
    {SYS_chown, "-ug"},     {SYS_lchown, "-ug"},
#endif
    {SYS_fchown, "-ug"},    {SYS_fchownat, "--ug"}, {SYS_setgid, "g"},    {SYS_setregid, "gg"},
    {SYS_setresgid, "ggg"}, {SYS_setresuid, "uuu"}, {SYS_setreuid, "uu"}, {SYS_setuid, "u"},
};

enum verdict {
    REFUSE,
    NOT_PERMITTED,
    PROCEED,
    DELEGATE
};

/* The kernel calls an unmapped id invalid. Programs expect, and pass over, "not permitted". */
static enum verdict judge_ids(const struct seccomp_data *data)
{
    for (size_t i = 0; i < COUNT_OF(id_calls); i++) {
        if (id_calls[i].number != data->nr)
            continue;
        for (size_t at = 0; id_calls[i].kinds[at]; at++) {
            char kind = id_calls[i].kinds[at];
            uint32_t id = (uint32_t)data->args[at];
            if (kind != '-' && id != UINT32_MAX && id != (kind == 'u' ? getuid() : getgid()))
                return NOT_PERMITTED;
        }
        return PROCEED;
    }
    return REFUSE;
}

static enum verdict judge(struct calls *calls, const struct notification *call)
{
    switch (call->request.data.nr) {
#ifdef SYS_rename
    case SYS_rename:
#endif
    case SYS_renameat:
    case SYS_renameat2: /* This is help and not a guard: any rename is safe to let through. */
        return rename_moves_folder(call) ? DELEGATE : PROCEED;
#ifdef SYS_chmod
    case SYS_chmod:
#endif
    case SYS_fchmod:
    case SYS_fchmodat:
        return calls->writes_host ? DELEGATE : PROCEED;
#ifdef SYS_open
    case SYS_creat:
    case SYS_mknod:
    case SYS_open:
#endif
    case SYS_mknodat:
    case SYS_openat:
    case SYS_openat2: /* Its mode is in memory, out of the filter's sight. */
        return calls->writes_host ? REFUSE : PROCEED;
    case SYS_fallocate: /* A refused reservation leaves no trace for sampling to find. */
        calls->largest_reservation = larger(calls->largest_reservation, call->request.data.args[3]);
        return PROCEED;
    case SYS_prlimit64: /* With its limits lowered, init would fail through no fault of its own. */
        return (pid_t)call->request.data.args[0] == 1 && call->request.data.args[2] ? NOT_PERMITTED
                                                                                    : PROCEED;
    case SYS_sched_setaffinity:
        return calls->limits.narrow_cores ? DELEGATE : PROCEED;
    default:
        return judge_ids(&call->request.data);
    }
}

static job *job_for(const struct notification *call)
{
    int number = call->request.data.nr;
#ifdef SYS_chmod
    number = number == SYS_chmod ? SYS_fchmod : number;
#endif
    if (number == SYS_fchmod || number == SYS_fchmodat)
        return chmod_without_setuid;
    return number == SYS_sched_setaffinity ? calls_narrow_affinity : rename_folder;
}

static void drop_first(struct calls *calls)
{
    memmove(calls->waiting, calls->waiting + 1, --calls->waiting_count * sizeof *calls->waiting);
}

/*
 * Init is under the filter too, and would wait for its own answer. So a job that makes watched
 * calls goes to a child, whose calls init lets through. Like init, the child cannot be traced.
 */
static void start_worker(struct calls *calls)
{
    while (calls->worker == 0 && calls->waiting_count > 0) {
        const struct notification *call = calls->waiting;
        pid_t pid = fork();
        if (pid == 0) {
            notification_answer(call, job_for(call)(calls, call));
            _exit(0);
        }
        if (pid > 0) {
            calls->worker = pid;
            return;
        }
        if (job_for(call) == rename_folder)
            notification_proceed(call);
        else
            notification_answer(call, -EAGAIN);
        drop_first(calls);
    }
}

static void delegate(struct calls *calls, const struct notification *call)
{
    struct notification *waiting =
        calls->waiting_count < WAITING_MAX
            ? array_grow(calls->waiting, calls->waiting_count, sizeof *waiting)
            : NULL;
    if (!waiting) {
        notification_answer(call, -EAGAIN);
        return;
    }
    calls->waiting = waiting;
    waiting[calls->waiting_count++] = *call;
    start_worker(calls);
}

void calls_note_exit(struct calls *calls, pid_t pid)
{
    if (pid != calls->worker)
        return;
    notification_answer(calls->waiting, -EINTR); /* in case it was killed before it answered */
    drop_first(calls);
    calls->worker = 0;
    start_worker(calls);
}

void calls_answer(struct calls *calls, const struct notification *call)
{
    bool from_worker = calls->worker > 0 && (pid_t)call->request.pid == calls->worker;
    enum verdict verdict = from_worker ? PROCEED : judge(calls, call);
    if (verdict == PROCEED)
        notification_proceed(call);
    else if (verdict == DELEGATE)
        delegate(calls, call);
    else if (verdict == NOT_PERMITTED)
        notification_answer(call, -EPERM);
    else
        calls_refuse(calls, call);
}
