/* Names and answers for the system calls that the filter does not allow. */
#pragma once

#include <linux/seccomp.h>

struct refusal {
    int code;  /* the errno that the caller gets */
    int index; /* for refused_call_name; -1 if the call is not worth reporting */
};

struct refusal refusal_for(const struct seccomp_data *call);

/* NULL for an index that refusal_for never gives. */
const char *refused_call_name(int index);
