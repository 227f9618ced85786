/* Process 1 of the sandbox: it starts commands, reaps orphans and answers the filter. */
#pragma once

#include "jail/confine.h"

/* When this exits, the kernel ends every other process of the sandbox. */
_Noreturn void init_main(struct confinement *confinement);
