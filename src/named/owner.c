#include "named/owner.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/path.h"
#include "jail/procstat.h"

static uint64_t own_namespace(void)
{
    struct stat info;
    return stat("/proc/self/ns/pid", &info) < 0 ? 0 : info.st_ino;
}

static int read_start_time(pid_t pid, uint64_t *start_time)
{
    char path[PATH_MAX];
    struct procstat stat = {0};
    path_format(path, "/proc/%d/stat", pid);
    int status = procstat_read(AT_FDCWD, path, &stat);
    *start_time = stat.start_time;
    return status == -ENOENT ? -ESRCH : status;
}

int owner_identify(struct owner *owner, pid_t pid, struct error *error)
{
    *owner = (struct owner){.pid = pid, .namespace = own_namespace()};
    auto_close int process = read_start_time(pid, &owner->start_time) < 0 ? -1 : owner_open(owner);
    return process < 0 ? refuse(error, "--owner: there is no process %d", pid) : 0;
}

int owner_open(const struct owner *owner)
{
    if (!owner->pid || owner->namespace != own_namespace())
        return -ENOENT;
    auto_close int process = or_errno(syscall(SYS_pidfd_open, owner->pid, 0));
    uint64_t start_time;
    int status = process < 0 ? process : read_start_time(owner->pid, &start_time);
    return status < 0 ? status : start_time == owner->start_time ? move_fd(&process) : -ESRCH;
}
