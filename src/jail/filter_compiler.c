/*
 * The system-call allowlist. This program runs during the build and writes the compiled filters as
 * C source, which saves compiling them at every start.
 *
 * A call that no rule allows goes to init (calls.c), which refuses it unless it is one of the few
 * that init mends. If init is gone, the kernel refuses it.
 */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/stat.h>

#include "base/scope.h"

/* Allowed whatever their arguments. A name that this architecture lacks is passed over. */
static const char *const plain_calls[] = {
    /* Descriptors and files. Mounts and Landlock decide what they reach. */
    "access chdir close close_range copy_file_range dup dup2 dup3 faccessat faccessat2 "
    "fadvise64 fchdir fcntl fdatasync flock fstat fstatfs fsync "
    "ftruncate futimesat getcwd getdents getdents64 link linkat lseek lstat mkdir mkdirat "
    "name_to_handle_at newfstatat pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read "
    "readahead readlink readlinkat readv rmdir sendfile splice stat statfs statx symlink symlinkat "
    "sync sync_file_range syncfs tee truncate umask unlink unlinkat utime utimensat utimes "
    "vmsplice write writev",
    "fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr "
    "lremovexattr lsetxattr removexattr setxattr",
    /* Waiting. */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
    "futex futex_waitv inotify_add_watch inotify_init inotify_init1 inotify_rm_watch io_cancel "
    "io_destroy io_getevents io_pgetevents io_setup io_submit poll ppoll pselect6 select",
    /* Memory. */
    "brk get_mempolicy madvise mbind membarrier memfd_create mincore mlock mlock2 mlockall mmap "
    "mprotect mremap msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect "
    "set_mempolicy",
    /* Processes. */
    "arch_prctl capget capset execve execveat exit exit_group fork get_robust_list getegid geteuid "
    "getgid getgroups getpgid getpgrp getpid getppid getresgid getresuid getrlimit getrusage "
    "getsid gettid getuid pidfd_open prctl rseq set_robust_list set_tid_address setfsgid "
    "setfsuid setgroups setpgid setrlimit setsid "
    "vfork wait4 waitid",
    "getcpu getpriority ioprio_get ioprio_set sched_get_priority_max sched_get_priority_min "
    "sched_getaffinity sched_getattr sched_getparam sched_getscheduler sched_rr_get_interval "
    "sched_setattr sched_setparam sched_setscheduler sched_yield setpriority",
    /* Debuggers and sanitizers. The PID namespace holds nothing else to trace. */
    "kcmp pidfd_getfd process_vm_readv process_vm_writev ptrace",
    /* A program may confine itself further. The kernel refuses it a second seccomp listener. */
    "landlock_add_rule landlock_create_ruleset landlock_restrict_self seccomp",
    /* Signals and time. */
    "kill pause pidfd_send_signal restart_syscall rt_sigaction rt_sigpending rt_sigprocmask "
    "rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo sigaltstack "
    "signalfd signalfd4 tgkill tkill",
    "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday nanosleep setitimer "
    "time timer_create timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create "
    "timerfd_gettime timerfd_settime times",
    /* Sockets and IPC, in the sandbox's own namespaces. */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
    "recvmsg sendmmsg sendmsg sendto setsockopt shutdown",
    "mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv "
    "msgsnd semctl semget semop semtimedop shmat shmctl shmdt shmget",
    "getrandom sysinfo uname",
};

#define RENAME_CALLS "rename renameat renameat2"

/* A filter cannot read their arguments. Programs try them often and fall back, so init is spared.
 */
#define ABSENT_CALLS "clone3 io_uring_enter io_uring_register io_uring_setup"

#define NEW_NAMESPACES                                                                            \
    (CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUSER | \
     CLONE_NEWUTS)
#define CREATING (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))
#define SMALL_RESERVATION 0xfffff /* Init takes note of a larger one. */
#define SOCKET_TYPE_BITS 0xf

#define MASKED(index, mask, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, mask, value)
#define LACKS(index, bits) MASKED(index, bits, 0)
/* The kernel reads only the low half of an int argument, so only that half is compared. */
#define INT_IS(index, value) MASKED(index, UINT32_MAX, value)

#define ALLOW_IF(filter, name, ...)                                              \
    add_rule(filter, SCMP_ACT_ALLOW, name, (struct scmp_arg_cmp[]){__VA_ARGS__}, \
             COUNT_OF(((struct scmp_arg_cmp[]){__VA_ARGS__})))

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "cannot compile the system-call filter: %s\n", what);
    exit(EXIT_FAILURE);
}

static void add_rule(scmp_filter_ctx filter, uint32_t action, const char *name,
                     const struct scmp_arg_cmp *conditions, unsigned count)
{
    int number = seccomp_syscall_resolve_name(name);
    require(number != __NR_SCMP_ERROR, name);
    if (number >= 0)
        require(seccomp_rule_add_array(filter, action, number, count, conditions) == 0, name);
}

static void add_calls(scmp_filter_ctx filter, uint32_t action, const char *names)
{
    auto_free char *copy = strdup(names);
    require(copy != NULL, "out of memory");
    for (char *rest = copy; rest;)
        add_rule(filter, action, strsep(&rest, " "), NULL, 0);
}

/* Setuid and setgid modes go to init, which keeps them away from the host. */
static void allow_plain_modes(scmp_filter_ctx filter)
{
    static const struct {
        const char *name;
        unsigned mode_index;
    } calls[] = {
        {"chmod", 1}, {"creat", 1},   {"fchmod", 1}, {"fchmodat", 2},
        {"mknod", 1}, {"mknodat", 2}, {"open", 2},   {"openat", 3},
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        ALLOW_IF(filter, calls[i].name, LACKS(calls[i].mode_index, S_ISUID | S_ISGID));
    ALLOW_IF(filter, "open", LACKS(1, CREATING));
    ALLOW_IF(filter, "openat", LACKS(2, CREATING));
}

static void allow_sockets(scmp_filter_ctx filter)
{
    static const struct {
        unsigned type;
        unsigned protocol;
    } internet[] = {
        {SOCK_STREAM, 0},
        {SOCK_STREAM, IPPROTO_TCP},
        {SOCK_DGRAM, 0},
        {SOCK_DGRAM, IPPROTO_UDP},
        {SOCK_DGRAM, IPPROTO_ICMP},
        {SOCK_DGRAM, IPPROTO_ICMPV6},
        {SOCK_DGRAM, IPPROTO_UDPLITE},
    };
    for (size_t i = 0; i < COUNT_OF(internet); i++) {
        struct scmp_arg_cmp type = MASKED(1, SOCKET_TYPE_BITS, internet[i].type);
        ALLOW_IF(filter, "socket", INT_IS(0, AF_INET), type, INT_IS(2, internet[i].protocol));
        ALLOW_IF(filter, "socket", INT_IS(0, AF_INET6), type, INT_IS(2, internet[i].protocol));
    }
    ALLOW_IF(filter, "socket", INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_ROUTE));
    ALLOW_IF(filter, "socket", INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_SOCK_DIAG));
    ALLOW_IF(filter, "socket", INT_IS(0, AF_UNIX));
    ALLOW_IF(filter, "socketpair", INT_IS(0, AF_UNIX));
}

/*
 * Allows every ioctl whose bits under `mask` are `prefix`, but for those that type into a terminal
 * or change its driver. libseccomp has no "masked and not equal", so the range is halved until
 * each part is free of them or is one of them.
 */
static void allow_ioctls(scmp_filter_ctx filter, uint32_t mask, uint32_t prefix)
{
    static const uint32_t refused[] = {TIOCSTI, TIOCLINUX, TIOCSETD};
    bool free_of_them = true;
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        free_of_them = free_of_them && (refused[i] & mask) != prefix;
    if (free_of_them) {
        ALLOW_IF(filter, "ioctl", MASKED(1, mask, prefix));
    } else if (mask != UINT32_MAX) {
        uint32_t longer = mask >> 1 | 0x80000000U;
        allow_ioctls(filter, longer, prefix);
        allow_ioctls(filter, longer, prefix | (longer ^ mask));
    }
}

static void allow_processes(scmp_filter_ctx filter)
{
    ALLOW_IF(filter, "clone", LACKS(0, NEW_NAMESPACES));
    ALLOW_IF(filter, "unshare", LACKS(0, ~(uint32_t)(CLONE_FILES | CLONE_FS | CLONE_SYSVSEM)));
    ALLOW_IF(filter, "prlimit64", INT_IS(0, 0));            /* its own */
    ALLOW_IF(filter, "personality", INT_IS(0, UINT32_MAX)); /* only asks */
    ALLOW_IF(filter, "personality",
             LACKS(0, ~(uint32_t)(PER_LINUX32 | ADDR_NO_RANDOMIZE | UNAME26)));
}

static scmp_filter_ctx make_filter(bool watch_renames)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_NOTIFY);
    require(filter != NULL, "libseccomp has no user notification");
    require(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) == 0 &&
                seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2) == 0,
            "libseccomp is too old");
    for (size_t i = 0; i < COUNT_OF(plain_calls); i++)
        add_calls(filter, SCMP_ACT_ALLOW, plain_calls[i]);
    if (!watch_renames)
        add_calls(filter, SCMP_ACT_ALLOW, RENAME_CALLS);
    add_calls(filter, SCMP_ACT_ERRNO(ENOSYS), ABSENT_CALLS);
    ALLOW_IF(filter, "fallocate", LACKS(3, ~(uint64_t)SMALL_RESERVATION));
    allow_plain_modes(filter);
    allow_sockets(filter);
    allow_ioctls(filter, 0, 0);
    allow_processes(filter);
    return filter;
}

static void print_filter(const char *name, bool watch_renames)
{
    scmp_filter_ctx filter = make_filter(watch_renames);
    FILE *compiled = tmpfile();
    require(compiled && seccomp_export_bpf(filter, fileno(compiled)) == 0, "export");
    rewind(compiled);
    printf("\nstatic const struct sock_filter %s[] = {\n", name);
    for (struct sock_filter step; fread(&step, sizeof step, 1, compiled) == 1;)
        printf("    {0x%02x, %u, %u, 0x%08x},\n", step.code, step.jt, step.jf, step.k);
    puts("};");
    fclose(compiled);
    seccomp_release(filter);
}

int main(void)
{
    /* The rules are for the kernel that will run holdfast, so the one that builds it has no say. */
    require(seccomp_api_set(6) == 0, "libseccomp is too old");
    puts("/* Made by filter_compiler.c. */");
    print_filter("plain_filter", false);
    print_filter("rename_watching_filter", true);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
