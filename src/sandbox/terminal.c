#include "sandbox/terminal.h"

void terminal_describe(struct terminal *terminal, struct start_request *request)
{
    *terminal = (struct terminal){.outer = -1, .inner = -1};
    for (int fd = STREAM_COUNT; fd-- > 0;)
        if (request->streams[fd] == STREAM_TERMINAL)
            terminal->outer = fd;
    if (terminal->outer < 0)
        return;
    terminal->interactive = request->streams[STDIN_FILENO] == STREAM_TERMINAL &&
                            request->streams[STDOUT_FILENO] == STREAM_TERMINAL;
    tcgetattr(terminal->outer, &request->settings);
    ioctl(terminal->outer, TIOCGWINSZ, &request->size);
    /* In a pipeline the terminal is shared and stays as it is, so it does this work itself. */
    if (!terminal->interactive) {
        request->settings.c_oflag &= ~(tcflag_t)OPOST;
        request->settings.c_lflag &= ~(tcflag_t)(ECHO | ECHONL);
    }
}

static bool in_foreground(const struct terminal *terminal)
{
    pid_t group = tcgetpgrp(terminal->outer);
    return group < 0 || group == getpgrp(); /* Not the controlling terminal: no job control. */
}

bool terminal_claim(struct terminal *terminal)
{
    if (terminal->is_raw)
        return true;
    if (!in_foreground(terminal))
        return false;
    /* Another program of the pipeline, such as a pager, has set the terminal up for its own keys.
     */
    struct termios now;
    if (!terminal->interactive)
        return tcgetattr(terminal->outer, &now) < 0 || (now.c_lflag & ICANON);
    if (tcgetattr(terminal->outer, &terminal->saved) == 0) {
        struct termios raw = terminal->saved;
        cfmakeraw(&raw);
        terminal->is_raw = tcsetattr(terminal->outer, TCSANOW, &raw) == 0;
        terminal_pass_size(terminal);
    }
    return true;
}

void terminal_release(struct terminal *terminal)
{
    if (!terminal->is_raw)
        return;
    terminal->is_raw = false;
    if (!in_foreground(terminal))
        return;
    /* The command may have asked the terminal questions, whose answers the shell must not read. */
    tcflush(terminal->outer, TCIFLUSH);
    tcsetattr(terminal->outer, TCSANOW, &terminal->saved);
}

void terminal_pass_size(const struct terminal *terminal)
{
    struct winsize size;
    if (terminal->inner >= 0 && ioctl(terminal->outer, TIOCGWINSZ, &size) == 0)
        ioctl(terminal->inner, TIOCSWINSZ, &size);
}
