/* The caller's terminal, while a command runs on a pty of its own. */
#pragma once

#include <stdbool.h>

#include "jail/protocol.h"

struct terminal {
    int outer;        /* one of the caller's streams, or -1 without a terminal */
    int inner;        /* the pty's master; owned */
    bool interactive; /* stdin and stdout are both on it, so every key goes to the command */
    bool is_raw;
    struct termios saved;
};

/* Fills in the pty's settings and size, for a request whose streams have been chosen. */
void terminal_describe(struct terminal *terminal, struct start_request *request);

/* May keys be read now? Makes an interactive terminal raw once holdfast is in the foreground. */
bool terminal_claim(struct terminal *terminal);

void terminal_release(struct terminal *terminal);

void terminal_pass_size(const struct terminal *terminal);
