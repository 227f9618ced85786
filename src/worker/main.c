/* holdfast-worker: one for each tenant. It forks a process for each job, and does none itself. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/tree.h"
#include "errands/errands.h"
#include "host/tenancy.h"
#include "jail/errand.h"
#include "pool/pool.h"
#include "processes/processes.h"
#include "worker/jobs.h"

enum {
    TIDY_EVERY_MS = 10000,
    LAST_PATIENCE_MS = 10000,
    TELL_EVERY_MS = 5000,
    WATCHED_POOL = 2,
};

static const struct {
    const char *verb;
    job_handler *run;
} handlers[] = {
    {DO_CREATE, job_create},
    {DO_FORK, job_fork},
    {DO_DESTROY, job_destroy},
    {DO_PAUSE, job_pause},
    {DO_RESUME, job_resume},
    {DO_SNAPSHOT, job_snapshot},
    {DO_RENEW, job_renew},
    {DO_WEIGH_BASES, job_weigh_bases},
    {DO_NETWORK, job_network},
    {DO_REMOVE_SNAPSHOT, job_remove_snapshot},
    {DO_EXEC, job_exec},
    {DO_EVAL, job_eval},
    {DO_TOOL, job_tool},
    {DO_MEASURE, job_measure},
    {DO_AUDIT, job_audit},
    {DO_ERRAND, job_errand},
    {DO_PORT, job_port},
    {DO_PROCESS, job_process},
    {DO_CONTEXT, job_context},
    {DO_EXPORT_SNAPSHOT, job_export_snapshot},
    {DO_IMPORT_SNAPSHOT, job_import_snapshot},
};

/* One to a process, and the pool's way to fork takes no argument. */
static struct {
    struct job briefing; /* as a job, it has the tenant's policy */
    struct tenancy tenancy;
    struct caller caller;
    struct state state;
    struct policy policy;
    struct strings modules;
    struct pool_settings settings;
    struct pool *pool;
    struct pool_level level; /* as the server last heard it */
    int lock;
    int children; /* a signalfd */
    int tether;   /* the end whose closing stops every sandbox */
    uint64_t tidied_ms;
    uint64_t told_ms;
} worker;

static pid_t fork_child(void)
{
    pid_t parent = getpid();
    worker.tenancy.tidies = now_ms() - worker.tidied_ms > TIDY_EVERY_MS;
    if (worker.tenancy.tidies)
        worker.tidied_ms = now_ms();
    pid_t pid = or_errno(fork());
    if (pid != 0)
        return pid;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    close(SERVICE_LINK_FD);
    close_fd(&worker.lock);
    close_fd(&worker.children);
    close_fd(&worker.tether);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    return 0;
}

static int start_job(struct packet *packet)
{
    const char *verb = order_text(&(struct order){packet->body}, "do");
    if (verb && (strcmp(verb, DO_RUN) == 0 || strcmp(verb, DO_RUN_CODE) == 0))
        return pool_start_job(worker.pool, packet);
    size_t i = 0;
    while (verb && i < COUNT_OF(handlers) && strcmp(handlers[i].verb, verb) != 0)
        i++;
    pid_t pid = verb && i < COUNT_OF(handlers) ? fork_child() : -EPROTO;
    if (pid != 0)
        return pid;
    struct job job = {.caller = &worker.caller, .state = &worker.state};
    struct error error = {0};
    pool_forget(worker.pool);
    job_finish(&job, job_open(&job, packet, &error), handlers[i].run, &error);
}

/* Returns false once the server has gone. */
static bool take_order(void)
{
    auto_packet struct packet packet = {0};
    int status = link_receive(SERVICE_LINK_FD, &packet, PACKET_BYTES_MAX);
    if (status == -EPIPE)
        return false;
    if (status == 0)
        status = start_job(&packet);
    if (status < 0 && packet.fds.count > 0) {
        struct error error;
        fail(&error, -status, "cannot start a process for the request");
        link_send_failure(packet.fds.items[packet.fds.count - 1], &error);
    }
    return true;
}

/* Also when nothing has changed, so that the server can tell a busy worker from a stuck one. */
static void tell_level(void)
{
    struct pool_level level = pool_level(worker.pool);
    const struct pool_level *old = &worker.level;
    if (level.plain == old->plain && level.python == old->python &&
        level.has_template == old->has_template && !level.problem == !old->problem &&
        now_ms() - worker.told_ms < TELL_EVERY_MS)
        return;
    auto_order struct order news = {0};
    order_add_number(&news, "plain", level.plain);
    order_add_number(&news, "python", level.python);
    order_add_flag(&news, "has-template", level.has_template);
    order_add(&news, "problem", old->problem ? NULL : level.problem);
    if (order_send(SERVICE_LINK_FD, &news, NULL) < 0)
        return;
    worker.level = level;
    worker.told_ms = now_ms();
}

/* Returns false if no child is left. */
static bool reap(void)
{
    struct signalfd_siginfo pending;
    pid_t pid;
    while (read(worker.children, &pending, sizeof pending) > 0)
        continue;
    while ((pid = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
        continue;
    return pid == 0;
}

static void serve(void)
{
    for (bool goes_on = true; goes_on;) {
        struct pollfd watched[WATCHED_POOL + POOL_WATCHED_MAX] = {{SERVICE_LINK_FD, POLLIN, 0},
                                                                  {worker.children, POLLIN, 0}};
        uint64_t due_ms = NEVER;
        size_t count = pool_watch(worker.pool, watched + WATCHED_POOL, &due_ms);
        if (TEMP_FAILURE_RETRY(poll(watched, WATCHED_POOL + count, ms_until(due_ms))) < 0)
            return;
        if (watched[1].revents)
            reap();
        pool_advance(worker.pool, watched + WATCHED_POOL, count);
        if (watched[0].revents)
            goes_on = take_order();
        tell_level();
    }
}

/* The lock is held until the last sandbox has stopped. */
static void finish(void)
{
    uint64_t deadline_ms = now_ms() + LAST_PATIENCE_MS;
    pool_close(worker.pool);
    close_fd(&worker.tether);
    while (reap() && now_ms() < deadline_ms)
        poll(&(struct pollfd){worker.children, POLLIN, 0}, 1, ms_until(deadline_ms));
}

static int take_briefing(struct error *error)
{
    auto_packet struct packet packet = {0};
    struct order *briefing = &worker.briefing.order;
    int status = link_receive(SERVICE_LINK_FD, &packet, PACKET_BYTES_MAX);
    if (status < 0 || (status = order_take(briefing, &packet)) < 0)
        return fail(error, -status, "cannot read its briefing");
    worker.tenancy.name = order_text(briefing, "tenant");
    worker.tenancy.service_state = order_text(briefing, "service-state");
    worker.tenancy.host_id = (uint32_t)order_number(briefing, "uid", 0);
    worker.tenancy.forbids_sampled_memory = order_flag(briefing, "forbids-sampled-memory");
    worker.tenancy.forbids_sampled_storage = order_flag(briefing, "forbids-sampled-storage");
    if (order_list(briefing, "hidden", &worker.tenancy.hidden) < 0 ||
        order_list(briefing, "module", &worker.modules) < 0)
        return out_of_memory(error);
    worker.settings = (struct pool_settings){
        .caller = &worker.caller,
        .state = &worker.state,
        .policy = &worker.policy,
        .modules = &worker.modules,
        .plain_size = (unsigned)order_number(briefing, "plain-pool", 0),
        .python_size = (unsigned)order_number(briefing, "python-pool", 0),
        .fork_child = fork_child,
    };
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE,
                  &(struct rlimit){order_number(briefing, "descriptors", limit.rlim_cur),
                                   limit.rlim_max});
    return job_load_policy(&worker.briefing, &worker.policy, error);
}

static int prepare_process(struct error *error)
{
    sigset_t children;
    int ends[2];
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    umask(022);
    if (syscall(SYS_close_range, SERVICE_LINK_FD + 1, ~0U, 0) < 0 ||
        fcntl(SERVICE_LINK_FD, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(SERVICE_LINK_FD, F_SETFL, O_NONBLOCK) < 0 || chdir("/") < 0 ||
        prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || sigprocmask(SIG_SETMASK, &children, NULL) < 0 ||
        (worker.children = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK)) < 0 ||
        pipe2(ends, O_CLOEXEC) < 0)
        return fail(error, errno, "cannot prepare itself");
    if (random_word(worker.tenancy.life, sizeof worker.tenancy.life - 1) < 0)
        return fail(error, errno, "cannot get random bytes");
    worker.tenancy.writable = &worker.policy.write;
    worker.tenancy.tether = ends[0];
    worker.tether = ends[1];
    tenancy_begin(&worker.tenancy);
    errand_extend(errands_run_inside);
    return 0;
}

/* An earlier worker's sandboxes may still be stopping. */
static int open_state(struct error *error)
{
    if (caller_identify(&worker.caller, error) < 0 ||
        state_open(&worker.state, &worker.caller, error) < 0)
        return -error->code;
    worker.lock = open_beneath(worker.state.fd, "", LIST_FOLDER);
    return worker.lock < 0 || flock(worker.lock, LOCK_EX) < 0
               ? fail(error, errno, "cannot lock %s", worker.state.named)
               : 0;
}

int main(void)
{
    struct error error = {0};
    if (fcntl(SERVICE_LINK_FD, F_GETFD) < 0) {
        fputs(WORKER_PROGRAM " is a part of holdfast, which `holdfast serve` starts.\n", stderr);
        return EXIT_FAILURE;
    }
    if (take_briefing(&error) < 0 || prepare_process(&error) < 0 || open_state(&error) < 0 ||
        pool_prepare_process(&error) < 0 ||
        (!(worker.pool = pool_open(&worker.settings)) && out_of_memory(&error) < 0)) {
        link_send_failure(SERVICE_LINK_FD, &error);
        return EXIT_FAILURE;
    }
    serve();
    finish();
    _exit(EXIT_SUCCESS);
}
