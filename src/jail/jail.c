#include "jail/jail.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "host/tenancy.h"
#include "jail/init.h"
#include "jail/landlock.h"
#include "jail/mounting.h"

#define FIRST_NAMESPACES (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS)
#define WAIT_FOR_PIDFD 3

enum {
    ANSWER_PATIENCE_MS = 60000,
    ASIDES_PATIENCE_MS = 600000, /* A slow guest shows signs of life, and so could a deputy. */
};

/* No exit signal is asked for: a caller that ignores SIGCHLD would have init reaped unseen. */
static pid_t clone_init(unsigned namespaces, int cgroup, int *pidfd)
{
    /* Container runtimes hide clone3, so it is used only for what clone cannot do. */
    if (cgroup < 0)
        return or_errno(syscall(SYS_clone, namespaces | CLONE_PIDFD, NULL, pidfd, NULL, NULL));
    struct clone_args arguments = {
        .flags = namespaces | CLONE_PIDFD | CLONE_INTO_CGROUP,
        .pidfd = (uintptr_t)pidfd,
        .cgroup = (unsigned)cgroup,
    };
    return or_errno(syscall(SYS_clone3, &arguments, sizeof arguments));
}

static pid_t start_init(struct jail *jail, const struct jail_config *config, struct error *error)
{
    int ends[2];
    if (channel_pair(ends) < 0)
        return fail(error, errno, "cannot make a channel");
    jail->channel = ends[0];
    auto_close int inner_end = ends[1];
    unsigned namespaces = config->plan->is_flat ? 0 : FIRST_NAMESPACES;
    jail->has_landlock = landlock_usable();
    int cgroup = cgroup_make_v2(&jail->cgroup, config->id, config->mounts);
    cgroup = config->plan->is_flat ? -1 : cgroup; /* Init joins it later, without its keeper. */
    pid_t pid = clone_init(namespaces, cgroup, &jail->init);
    /* clone3 may be hidden, and a child of a threaded cgroup takes no process. */
    if (cgroup >= 0 && (pid == -ENOSYS || pid == -EOPNOTSUPP)) {
        cgroup_remove(&jail->cgroup);
        pid = clone_init(namespaces, -1, &jail->init);
    }
    if (pid != 0)
        return pid < 0 ? fail(error, -pid, "cannot start init") : pid;
    close_fd(&jail->channel);
    init_main(&(struct confinement){
        .channel = inner_end,
        .caller = config->caller,
        .policy = config->network,
        .deputy = config->deputy,
        .use_landlock = jail->has_landlock,
        .ruleset = -1,
        .calls.listener = -1,
        .root =
            {.plan = config->plan, .stage = -1, .scratch = -1, .top = -1, .refused_overlay = -1},
    });
}

static int map_ids(pid_t pid, const struct caller *caller, struct error *error)
{
    char path[PATH_MAX];
    path_format(path, "/proc/%d", pid);
    auto_close int process = or_errno(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
    int status = process < 0 ? process : 0;
    if (status == 0 && !caller->is_root)
        status = write_setting(process, "setgroups", "deny");
    if (status == 0)
        status = write_setting(process, "gid_map", "%u %u 1", caller->inside.gid, caller->host.gid);
    if (status == 0)
        status = write_setting(process, "uid_map", "%u %u 1", caller->inside.uid, caller->host.uid);
    return status < 0 ? fail(error, -status, "cannot map ids in a user namespace") : 0;
}

int jail_core_count(uint64_t millicores)
{
    cpu_set_t usable;
    int count =
        sched_getaffinity(0, sizeof usable, &usable) == 0 ? CPU_COUNT(&usable) : CPU_SETSIZE;
    return millicores == UNLIMITED ? count
                                   : (int)smaller((millicores + 999) / 1000, (unsigned)count);
}

/* Starts at the core in use now, so that sandboxes side by side spread over the machine. */
static int choose_cores(uint64_t millicores, struct fallback_limits *limits)
{
    cpu_set_t usable;
    if (sched_getaffinity(0, sizeof usable, &usable) < 0)
        return negative_errno();
    int wanted = jail_core_count(millicores);
    size_t first = (size_t)sched_getcpu();
    CPU_ZERO(&limits->cores);
    for (size_t i = 0; i < CPU_SETSIZE && CPU_COUNT(&limits->cores) < wanted; i++)
        if (CPU_ISSET((first + i) % CPU_SETSIZE, &usable))
            CPU_SET((first + i) % CPU_SETSIZE, &limits->cores);
    limits->narrow_cores = true;
    return 0;
}

static int send_to_init(const struct jail *jail, const struct message *message,
                        const struct fds *fds, struct error *error)
{
    int status =
        channel_send_within(jail->channel, message, sizeof *message, fds, ANSWER_PATIENCE_MS);
    /* If init has failed, its own account is waiting, and is the better one. */
    if (status == 0 || status == -EPIPE || status == -ECONNRESET)
        return 0;
    return fail(error, -status, "cannot reach init");
}

static int open_v2_entrance(const struct cgroup *cgroup, struct fds *entrances, struct error *error)
{
    if (cgroup->count == 0)
        return 0;
    int fd = cgroup_open_entrance(&cgroup->folders[0]);
    if (fd < 0)
        return fail(error, -fd, "cannot use the cgroup");
    entrances->items[entrances->count++] = fd;
    return 0;
}

static int send_limits(struct jail *jail, const struct jail_config *config, struct error *error)
{
    const struct resources *resources = config->resources;
    uint64_t tasks =
        resources->processes == UNLIMITED ? UNLIMITED : resources->processes + config->own_tasks;
    auto_fds struct fds cgroups = {0};
    if ((jail->keeper && open_v2_entrance(&jail->cgroup, &cgroups, error) < 0) ||
        cgroup_make_v1(&jail->cgroup, config->mounts, &cgroups, error) < 0 ||
        cgroup_set_limits(&jail->cgroup, resources, tasks, error) < 0)
        return -error->code;
    struct message message = {.kind = MESSAGE_LIMITS};
    if (!jail->cgroup.of[CONTROLLER_TASKS] && tasks != UNLIMITED)
        message.limits.tasks = tasks;
    if (!jail->cgroup.of[CONTROLLER_CPU] && resources->millicores != UNLIMITED &&
        choose_cores(resources->millicores, &message.limits) < 0)
        return fail(error, errno, "cannot choose cores");
    return send_to_init(jail, &message, &cgroups, error);
}

static int receive(struct jail *jail, struct message *message, struct fds *fds, struct error *error)
{
    struct pollfd answer = {.fd = jail->channel, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&answer, 1, ANSWER_PATIENCE_MS)) <= 0)
        return fail(error, ETIMEDOUT, "init does not answer");
    int status = channel_receive(jail->channel, message, sizeof *message, fds);
    /* Init sends a command's streams before it starts it. A guest's can be lost on their way. */
    bool has_gone = status == -EPIPE && !jail->has_deputy;
    jail->has_given_up = has_gone || (status == 0 && message->kind == MESSAGE_FAILED);
    if (status == -EMFILE)
        return fail(error, EMFILE, "cannot take the sandbox's descriptors. Raise `ulimit -n`");
    if (has_gone)
        return fail(error, EPIPE, "init ended before the command could start");
    return status < 0 ? fail(error, -status, "cannot hear from init") : 0;
}

/* Takes the descriptor either way. Returns 0 or -ENOMEM. */
static int keep_handle(struct jail *jail, const struct message *message, int fd)
{
    if (message->kind == MESSAGE_OUTLET)
        return outlets_add(&jail->outlets, (enum outlet_kind)message->value, fd);
    struct overlay *overlays = array_grow(jail->overlays, jail->overlay_count, sizeof *overlays);
    if (!overlays) {
        close(fd);
        return -ENOMEM;
    }
    overlays[jail->overlay_count++] = (struct overlay){fd, message->value};
    jail->overlays = overlays;
    return 0;
}

static bool is_aside(const struct message *message, const struct fds *fds)
{
    return fds->count == 1 ? message->kind == MESSAGE_OUTLET || message->kind == MESSAGE_OVERLAY
                           : message->kind == MESSAGE_USAGE;
}

static int take_answer(struct jail *jail, const struct message *message, enum message_kind kind,
                       struct error *error)
{
    if (message->kind == kind)
        return message->value & INT_MAX;
    if (message->kind == MESSAGE_GUEST_LOST) {
        jail->guest_lost = message->value;
        return fail_plainly(error, EIO, "the virtual machine stopped");
    }
    if (message->kind == MESSAGE_UNCOVERED)
        return fail(error, EAGAIN,
                    "a hidden or protected file was replaced as the sandbox started");
    if (message->kind != MESSAGE_FAILED || message->error.code <= 0)
        return fail(error, EPROTO, "init gave a strange answer");
    jail->refused_overlay = message->value;
    *error = message->error;
    error->message[sizeof error->message - 1] = '\0';
    return -error->code;
}

static int await(struct jail *jail, enum message_kind kind, struct fds *fds, struct error *error)
{
    struct message message = {0};
    int status;
    uint64_t deadline_ms = now_ms() + ASIDES_PATIENCE_MS;
    while ((status = receive(jail, &message, fds, error)) == 0 && is_aside(&message, fds)) {
        if (fds->count == 1 && keep_handle(jail, &message, fds->items[--fds->count]) < 0)
            return out_of_memory(error);
        if (now_ms() > deadline_ms)
            return fail(error, ETIMEDOUT, "init does not answer");
    }
    return status < 0 ? status : take_answer(jail, &message, kind, error);
}

int jail_create(struct jail *jail, const struct jail_config *config, struct error *error)
{
    *jail = JAIL_EMPTY;
    jail->has_deputy = config->deputy.run != NULL;
    pid_t pid = start_init(jail, config, error);
    if (pid < 0 || (!config->plan->is_flat && map_ids(pid, config->caller, error) < 0))
        return -error->code;
    if (config->plan->is_flat)
        jail->keeper = pid;
    else
        jail_tell(jail, MESSAGE_MAPPED, 0, 0);
    if (send_limits(jail, config, error) < 0)
        return -error->code;
    jail->unmounts_itself = config->plan->scratch.path != NULL;
    return 0;
}

int jail_await_ready(struct jail *jail, struct error *error)
{
    if (is_time_to_tidy()) /* Init is busy, so this costs no time. */
        cgroup_sweep(&jail->cgroup);
    auto_fds struct fds fds = {0};
    if (await(jail, MESSAGE_READY, &fds, error) < 0)
        return -error->code;
    if (fds.count <= READY_PROC)
        return fail(error, EPROTO, "init gave a strange answer");
    jail->scratch = move_fd(&fds.items[READY_SCRATCH]);
    jail->proc = move_fd(&fds.items[READY_PROC]);
    if (fds.count > READY_MOUNTS && !jail->unmounts_itself)
        jail->mounts = move_fd(&fds.items[READY_MOUNTS]);
    if (fds.count > READY_SEGMENTS)
        jail->segments = move_fd(&fds.items[READY_SEGMENTS]);
    return 0;
}

void jail_refresh(const struct jail *jail)
{
    for (size_t i = 0; i < jail->overlay_count; i++)
        tree_refresh(jail->overlays[i].picked, jail->overlays[i].is_read_only);
}

static uint32_t append_words(struct buffer *text, char *const *words)
{
    uint32_t count = 0;
    for (; words[count]; count++)
        buffer_append(text, words[count], strlen(words[count]) + 1);
    return count;
}

int jail_start(struct jail *jail, const struct jail_command *command, struct error *error)
{
    struct message message = {.kind = command->graft ? MESSAGE_GRAFT : MESSAGE_START,
                              .command = command->number};
    message.start = command->request;
    auto_buffer struct buffer text = {0};
    buffer_append(&text, command->folder, strlen(command->folder) + 1);
    message.start.argument_count = append_words(&text, command->arguments);
    message.start.variable_count = append_words(&text, command->environment);
    if (text.failed)
        return out_of_memory(error);

    /* In a file, because arguments can be larger than any message. */
    auto_close int words = memory_file(&text);
    if (words < 0)
        return fail(error, -words, "cannot pass the command's arguments");
    struct fds fds = {{words}, 1};
    if (command->graft)
        fds.items[fds.count++] = *command->graft;
    return send_to_init(jail, &message, &fds, error);
}

int jail_await_streams(struct jail *jail, struct fds *streams, struct error *error)
{
    return await(jail, MESSAGE_STARTED, streams, error);
}

int jail_await(struct jail *jail, enum message_kind kind, struct error *error)
{
    auto_fds struct fds none = {0};
    return await(jail, kind, &none, error);
}

int jail_await_next(struct jail *jail, enum message_kind kind, struct error *error)
{
    struct message message = {0};
    auto_fds struct fds none = {0};
    return receive(jail, &message, &none, error) < 0 ? -error->code
                                                     : take_answer(jail, &message, kind, error);
}

int jail_order(const struct jail *jail, enum message_kind kind, const struct fds *fds,
               struct error *error)
{
    return send_to_init(jail, &(struct message){.kind = kind}, fds, error);
}

void jail_tell(const struct jail *jail, enum message_kind kind, uint32_t command, int value)
{
    struct message message = {.kind = kind, .command = command, .value = value};
    send(jail->channel, &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void jail_kill(const struct jail *jail)
{
    if (jail->init < 0)
        return;
    syscall(SYS_pidfd_send_signal, jail->init, jail->keeper ? SIGTERM : SIGKILL, NULL, 0);
    if (jail->keeper) /* Before it has become the keeper, only this reaches it. */
        shutdown(jail->channel, SHUT_WR);
}

void jail_end(struct jail *jail)
{
    if (jail->init < 0)
        return;
    jail_kill(jail);
    /* A keeper, like the init of a PID namespace, ends only after every other process. */
    siginfo_t info;
    TEMP_FAILURE_RETRY(
        syscall(SYS_waitid, WAIT_FOR_PIDFD, jail->init, &info, WEXITED | __WALL, &jail->usage));
    close_fd(&jail->init);
}

void jail_destroy(struct jail *jail)
{
    jail_end(jail);
    close_fd(&jail->channel);
    outlets_close(&jail->outlets);
    while (jail->overlay_count > 0)
        close_fd(&jail->overlays[--jail->overlay_count].picked);
    free(jail->overlays);
    jail->overlays = NULL;
    close_fd(&jail->segments);
    close_fd(&jail->proc);
    struct fds last = {{move_fd(&jail->mounts), move_fd(&jail->scratch)}, 2};
    if (last.items[0] >= 0)
        channel_discard(&last);
    fds_close(&last);
    cgroup_remove(&jail->cgroup);
}
