#include "jail/calls.h"

#include <sys/syscall.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/tree.h"
#include "jail/refusals.h"
#include "jail/renames.h"

static pid_t *find_worker(struct calls *calls, pid_t pid)
{
    for (size_t i = 0; i < WORKERS_MAX; i++)
        if (calls->workers[i] == pid)
            return &calls->workers[i];
    return NULL;
}

void calls_forget_worker(struct calls *calls, pid_t pid)
{
    pid_t *slot = find_worker(calls, pid);
    if (slot)
        *slot = 0;
}

typedef int job(const struct calls *calls, const struct notification *call);

/*
 * Init is under the filter too, and would wait for its own answer. So a job that makes watched
 * calls goes to a child, whose calls init lets through. Like init, the child cannot be traced.
 */
static void delegate(struct calls *calls, const struct notification *call, job *carry_out)
{
    pid_t *slot = find_worker(calls, 0);
    pid_t pid = slot ? fork() : -1;
    if (pid == 0) {
        notification_answer(call, carry_out(calls, call));
        _exit(0);
    }
    if (pid < 0)
        notification_answer(call, -EAGAIN);
    else
        *slot = pid;
}

static void refuse_call(const struct calls *calls, const struct notification *call)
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
                      : notification_open_path(call, at ? (int)data->args[0] : AT_FDCWD, path);
}

/* A folder keeps setgid, which only hands its group down. */
static int chmod_without_setuid(const struct calls *calls, const struct notification *call)
{
    (void)calls;
    const struct seccomp_data *data = &call->request.data;
    auto_close int target = open_chmod_target(call);
    struct stat info;
    if (target < 0)
        return target;
    if (fstat(target, &info) < 0)
        return negative_errno();
    mode_t kept = ACCESSPERMS | S_ISVTX | (S_ISDIR(info.st_mode) ? S_ISGID : 0);
    return chmod_handle(target, (mode_t)data->args[data->nr == SYS_fchmodat ? 2 : 1] & kept);
}

/* Where a set of cores is the CPU limit, a process may choose only among them. */
static int narrow_affinity(const struct calls *calls, const struct notification *call)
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

static enum verdict judge(const struct calls *calls, const struct notification *call, job **task)
{
    switch (call->request.data.nr) {
#ifdef SYS_rename
    case SYS_rename:
#endif
    case SYS_renameat:
    case SYS_renameat2: /* This is help and not a guard: any rename is safe to let through. */
        *task = rename_folder;
        return rename_moves_folder(call) ? DELEGATE : PROCEED;
#ifdef SYS_chmod
    case SYS_chmod:
#endif
    case SYS_fchmod:
    case SYS_fchmodat:
        *task = chmod_without_setuid;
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
    case SYS_sched_setaffinity:
        *task = narrow_affinity;
        return calls->limits.narrow_cores ? DELEGATE : PROCEED;
    default:
        return judge_ids(&call->request.data);
    }
}

void calls_answer_next(struct calls *calls)
{
    struct notification call;
    if (notification_receive(calls->listener, &call) < 0)
        return;
    job *task = NULL;
    bool from_worker = call.request.pid != 0 && find_worker(calls, (pid_t)call.request.pid);
    enum verdict verdict = from_worker ? PROCEED : judge(calls, &call, &task);
    if (verdict == PROCEED)
        notification_proceed(&call);
    else if (verdict == DELEGATE)
        delegate(calls, &call, task);
    else if (verdict == NOT_PERMITTED)
        notification_answer(&call, -EPERM);
    else
        refuse_call(calls, &call);
}
