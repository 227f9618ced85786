/* The probes that use up a resource, to the amount that they are given. */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"
#include "jail/probes.h"
#include "policy/quantity.h"

enum {
    AMOUNT_MAX = 512,
    SLEEP_MS_MAX = 5000,
};

static size_t amount_of(const char *text)
{
    return smaller(strtoul(text, NULL, 10), AMOUNT_MAX);
}

int probe_sleep(const char *milliseconds)
{
    return or_errno(poll(NULL, 0, (int)smaller(strtoul(milliseconds, NULL, 10), SLEEP_MS_MAX)));
}

/* Time for a limit that is sampled to be seen, if the amount is followed by any. */
static int hold(const char *amount)
{
    return probe_sleep(strchrnul(amount, ' '));
}

int probe_memory(const char *mib)
{
    size_t bytes = amount_of(mib) * MIB;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return -errno;
    memset(memory, 1, bytes);
    hold(mib);
    return or_errno(munmap(memory, bytes));
}

int probe_storage(const char *mib)
{
    char block[64 * KIB] = "";
    char path[PATH_MAX];
    path_format(path, "%s/" PROBE_PREFIX "%d", probe_scratch_folder(), getpid());
    auto_close int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int status = file < 0 ? -errno : 0;
    for (size_t left = amount_of(mib) * MIB / sizeof block; status == 0 && left > 0; left--)
        status = write_all(file, block, sizeof block);
    if (status == 0)
        hold(mib);
    unlink(path);
    return status;
}

int probe_fork(const char *count)
{
    int lifeline[2];
    int status = or_errno(pipe2(lifeline, O_CLOEXEC));
    if (status < 0)
        return status;
    for (size_t left = amount_of(count); status >= 0 && left > 0; left--) {
        status = or_errno(fork());
        if (status == 0) {
            close(lifeline[1]);
            _exit(poll(&(struct pollfd){lifeline[0], POLLIN, 0}, 1, SLEEP_MS_MAX) < 0);
        }
    }
    close(lifeline[0]);
    close(lifeline[1]);
    while (wait(NULL) > 0)
        continue;
    return status < 0 ? status : 0;
}

int probe_spin(const char *milliseconds)
{
    int64_t wanted_ns = (int64_t)amount_of(milliseconds) * 1000000;
    struct timespec used = {0};
    while (nanoseconds(used) < wanted_ns)
        if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) < 0)
            return -errno;
    return 0;
}

int probe_cores(const char *count)
{
    cpu_set_t cores;
    memset(&cores, 0xff, sizeof cores);
    sched_setaffinity(0, sizeof cores, &cores);
    if (sched_getaffinity(0, sizeof cores, &cores) < 0)
        return -errno;
    return (size_t)CPU_COUNT(&cores) >= amount_of(count) ? 0 : -EPERM;
}
