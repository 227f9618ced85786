/* Tries the kernel's features one at a time, in a child, to learn which of them is refused. */
#pragma once

/* In the order in which they are tried. */
enum trial_stage {
    TRIAL_USER_NAMESPACE,
    TRIAL_ID_MAP,
    TRIAL_OTHER_NAMESPACES,
    TRIAL_MOUNT,
    TRIAL_PROC,
    TRIAL_OVERLAY, /* A container works without this and the next. */
    TRIAL_ATTRIBUTES,
    TRIAL_PASSED,
};

struct trial {
    enum trial_stage stopped_at;
    int code; /* an errno */
};

struct trial trial_of_namespaces(void);

/* These return 0 or a negative errno. */
int trial_of_landlock(void);
int trial_of_seccomp(void);
