/* The fields of /proc/PID/stat that holdfast uses. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct procstat {
    bool is_stopped;
    int64_t parent;
    uint64_t own_ticks;
    uint64_t reaped_ticks; /* of the children that it has waited for */
    uint64_t threads;
    uint64_t start_time;
    uint64_t arguments_start;
    uint64_t arguments_end;
    uint64_t environment_end;
};

/* Returns 0 or -EINVAL. The process chooses its own name, which may imitate other fields. */
int procstat_parse(const char *text, struct procstat *stat);

int procstat_read(int folder, const char *path, struct procstat *stat);

/* Wipes the arguments and the environment, which anyone can read in /proc, and sets a name. */
int procstat_rename_self(const char *name);
