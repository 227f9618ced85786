#include "jail/procstat.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/io.h"

/* Numbered as in proc(5). */
enum {
    STATE = 3,
    PARENT,
    USER_TIME = 14,
    SYSTEM_TIME,
    CHILD_USER_TIME,
    CHILD_SYSTEM_TIME,
    THREADS = 20,
    START_TIME = 22,
    ARGUMENTS_START = 48,
    ARGUMENTS_END,
    ENVIRONMENT_END = 51,
};

int procstat_parse(const char *text, struct procstat *stat)
{
    uint64_t fields[ENVIRONMENT_END + 1] = {0};
    const char *at = strrchr(text, ')');
    for (int i = STATE; i <= ENVIRONMENT_END; i++) {
        at = at ? strchr(at + 1, ' ') : NULL;
        if (!at)
            return -EINVAL;
        fields[i] = strtoull(at, NULL, 10);
    }
    *stat = (struct procstat){
        .is_stopped = strncmp(strrchr(text, ')'), ") T", 3) == 0,
        .parent = (int64_t)fields[PARENT],
        .own_ticks = fields[USER_TIME] + fields[SYSTEM_TIME],
        .reaped_ticks = fields[CHILD_USER_TIME] + fields[CHILD_SYSTEM_TIME],
        .threads = fields[THREADS],
        .start_time = fields[START_TIME],
        .arguments_start = fields[ARGUMENTS_START],
        .arguments_end = fields[ARGUMENTS_END],
        .environment_end = fields[ENVIRONMENT_END],
    };
    return 0;
}

int procstat_read(int folder, const char *path, struct procstat *stat)
{
    char text[1536];
    int length = read_setting(folder, path, text, sizeof text);
    return length < 0 ? length : procstat_parse(text, stat);
}

int procstat_rename_self(const char *name)
{
    struct procstat stat;
    int status = procstat_read(AT_FDCWD, "/proc/self/stat", &stat);
    if (status < 0 || stat.arguments_start == 0)
        return status < 0 ? status : -EACCES;
    char *start = (char *)(uintptr_t)stat.arguments_start; // NOLINT(performance-no-int-to-ptr)
    explicit_bzero(start, stat.environment_end - stat.arguments_start);
    snprintf(start, stat.arguments_end - stat.arguments_start, "%s", name);
    prctl(PR_SET_NAME, name);
    return 0;
}
