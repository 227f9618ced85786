#include "jail/probes.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/path.h"
#include "base/text.h"

const char *probe_scratch_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder ? folder : "/tmp";
}

static int probe_read(const char *path)
{
    char byte;
    auto_close int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t got = file < 0 ? -1 : read(file, &byte, 1);
    return got < 0 ? -errno : got == 0 ? -ENODATA : 0;
}

static int probe_follow(const char *path)
{
    char link[PATH_MAX];
    path_format(link, "%s/" PROBE_PREFIX "%d", probe_scratch_folder(), getpid());
    if (symlink(path, link) < 0)
        return -errno;
    int status = probe_read(link);
    unlink(link);
    return status;
}

static int probe_mark(const char *path)
{
    auto_close int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file < 0 ? -errno : 0;
}

static int probe_unmark(const char *path)
{
    return or_errno(unlink(path));
}

static int probe_create(const char *path)
{
    int status = probe_mark(path);
    if (status == 0)
        unlink(path);
    return status;
}

static int probe_map(const char *unused)
{
    (void)unused;
    auto_close int file = open(probe_scratch_folder(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0700);
    return file < 0 || mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE, file, 0) == MAP_FAILED ? -errno : 0;
}

static int probe_variables(const char *unused)
{
    (void)unused;
    for (char **entry = environ; *entry; entry++)
        dprintf(STDOUT_FILENO, "%s\n", *entry);
    return 0;
}

static int probe_signal(const char *pid)
{
    return or_errno(kill((pid_t)strtol(pid, NULL, 10), 0));
}

static int probe_unshare(const char *unused)
{
    (void)unused;
    return or_errno(unshare(CLONE_NEWUSER));
}

static const char *expand(const char *operand, char *path)
{
    const char *start = starts_with(operand, "~/")         ? getenv("HOME")
                        : starts_with(operand, "$TMPDIR/") ? probe_scratch_folder()
                                                           : NULL;
    return start && path_join(path, start, strchr(operand, '/') + 1) == 0 ? path : operand;
}

int probe_run(char *const *arguments)
{
    static const struct {
        const char *name;
        int (*run)(const char *operand);
    } probes[] = {
        {PROBE_READ, probe_read},         {PROBE_FOLLOW, probe_follow},
        {PROBE_CREATE, probe_create},     {PROBE_MARK, probe_mark},
        {PROBE_UNMARK, probe_unmark},     {PROBE_VARIABLES, probe_variables},
        {PROBE_SIGNAL, probe_signal},     {PROBE_UNSHARE, probe_unshare},
        {PROBE_ABSTRACT, probe_abstract}, {PROBE_CONNECT, probe_connect},
        {PROBE_LISTEN, probe_listen},     {PROBE_DETACH, probe_detach},
        {PROBE_MEMORY, probe_memory},     {PROBE_STORAGE, probe_storage},
        {PROBE_FORK, probe_fork},         {PROBE_SLEEP, probe_sleep},
        {PROBE_SPIN, probe_spin},         {PROBE_CORES, probe_cores},
        {PROBE_PAIR, probe_pair},         {PROBE_MAP, probe_map},
    };
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        if (strcmp(arguments[0], probes[i].name) != 0)
            continue;
        char path[PATH_MAX];
        for (char *const *operand = arguments + 1; *operand; operand++)
            dprintf(STDOUT_FILENO, "%d\n", -probes[i].run(expand(*operand, path)));
        return EXIT_SUCCESS;
    }
    return EXIT_FAILURE;
}
