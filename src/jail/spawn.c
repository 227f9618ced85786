#include "jail/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/channel.h"
#include "base/path.h"

enum {
    EXIT_NOT_EXECUTED = 127
};

/* The lists point into the mapping of the supervisor's file. */
struct words {
    char *text;
    size_t size;
    char **folder;
    char **arguments;
    char **environment;
};

struct launch {
    int channel;
    const struct message *request;
    const struct words *words;
    const struct enclosure *enclosure;
    int terminal; /* its inner end, or -1 */
    int streams[STREAM_COUNT];
};

static void report(const struct launch *launch, enum message_kind kind, int value)
{
    struct message message = {.kind = kind, .command = launch->request->command, .value = value};
    channel_send(launch->channel, &message, sizeof message, NULL);
}

static _Noreturn void give_up(const struct launch *launch, int code)
{
    report(launch, MESSAGE_NOT_EXECUTED, code);
    _exit(EXIT_NOT_EXECUTED);
}

static _Noreturn void give_up_unconfined(const struct launch *launch, int code)
{
    report(launch, MESSAGE_NOT_CONFINED, code);
    _exit(EXIT_NOT_EXECUTED);
}

static int open_terminal(const struct start_request *start, int *inner)
{
    auto_close int outer = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (outer < 0 || unlockpt(outer) < 0)
        return negative_errno();
    *inner = ioctl(outer, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (*inner < 0 || ioctl(*inner, TIOCSWINSZ, &start->size) < 0)
        return negative_errno();
    /* A pty has no parity or speed, so it may take only part of the settings. That is enough. */
    tcsetattr(*inner, TCSANOW, &start->settings);
    return move_fd(&outer);
}

/* The streams are made in here, so that no descriptor of the host ever reaches the command. */
static int make_streams(struct launch *launch, struct fds *inner, struct fds *outer)
{
    const struct start_request *start = &launch->request->start;
    for (int i = 0; i < STREAM_COUNT; i++) {
        int ends[2];
        if (start->streams[i] != STREAM_PIPE)
            continue;
        if (pipe2(ends, O_CLOEXEC) < 0)
            return negative_errno();
        launch->streams[i] = inner->items[inner->count++] = ends[i != STDIN_FILENO];
        outer->items[outer->count++] = ends[i == STDIN_FILENO];
    }
    if (start_has_terminal(start)) {
        int terminal = open_terminal(start, &launch->terminal);
        inner->items[inner->count++] = launch->terminal;
        if (terminal < 0)
            return terminal;
        outer->items[outer->count++] = terminal;
    }
    for (int i = 0; i < STREAM_COUNT; i++) {
        if (start->streams[i] == STREAM_TERMINAL)
            launch->streams[i] = launch->terminal;
        else if (start->streams[i] == STREAM_WITH_STDOUT)
            launch->streams[i] = launch->streams[STDOUT_FILENO];
    }
    return 0;
}

/* Takes `count` strings from the text, as a list that ends with NULL. */
static char **take_strings(char **text, const char *end, size_t count)
{
    char **list = calloc(count + 1, sizeof *list);
    for (size_t i = 0; list && i < count; i++) {
        char *last = memchr(*text, '\0', (size_t)(end - *text));
        if (!last) {
            free(list);
            return NULL;
        }
        list[i] = *text;
        *text = last + 1;
    }
    return list;
}

static bool words_read(struct words *words, int file, const struct start_request *start)
{
    struct stat info;
    if (fstat(file, &info) < 0)
        return false;
    char *text = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (text == MAP_FAILED)
        return false;
    *words = (struct words){.text = text, .size = (size_t)info.st_size};
    const char *end = text + info.st_size;
    words->folder = take_strings(&text, end, 1);
    words->arguments = take_strings(&text, end, start->argument_count);
    words->environment = take_strings(&text, end, start->variable_count);
    return words->folder && words->arguments && words->arguments[0] && words->environment;
}

static void words_free(struct words *words)
{
    free(words->folder);
    free(words->arguments);
    free(words->environment);
    if (words->text)
        munmap(words->text, words->size);
}

static bool program_exists(const char *name)
{
    if (strchr(name, '/'))
        return access(name, F_OK) == 0;
    for (const char *folders = getenv("PATH"); name[0] && folders;) {
        char path[PATH_MAX];
        const char *end = strchrnul(folders, ':');
        if (path_format(path, "%.*s/%s", (int)(end - folders), folders, name) == 0 &&
            access(path, X_OK) == 0)
            return true;
        folders = *end ? end + 1 : NULL;
    }
    return false;
}

/* It may share init's memory, so it changes none. Init has left every signal at its default. */
static _Noreturn void execute(const struct launch *launch)
{
    /* Outside a PID namespace, it must not be able to join init's group and signal that. */
    bool needs_session = launch->enclosure && launch->terminal < 0;
    if ((needs_session ? setsid() : setpgid(0, 0)) < 0 ||
        (launch->terminal >= 0 && tcsetpgrp(launch->terminal, getpid()) < 0))
        give_up(launch, errno);
    for (int i = 0; i < STREAM_COUNT; i++)
        if (dup2(launch->streams[i], i) < 0)
            give_up(launch, errno);
    if (chdir(launch->words->folder[0]) < 0)
        give_up(launch, errno);
    int status = launch->enclosure ? enclosure_enter(launch->enclosure, launch->terminal) : 0;
    if (status < 0)
        give_up_unconfined(launch, -status);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    char **arguments = launch->words->arguments;
    execvp(arguments[0], arguments);
    int code = errno;
    give_up(launch, code == ENOENT && program_exists(arguments[0]) ? ELIBACC : code);
}

static _Noreturn void lead_session(const struct launch *launch)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (setsid() < 0 || ioctl(launch->terminal, TIOCSCTTY, 0) < 0)
        give_up(launch, errno);
    pid_t command = fork();
    if (command < 0)
        give_up(launch, errno);
    if (command == 0)
        execute(launch);
    /* Holding the terminal keeps it alive for a command that closes it and opens /dev/tty. */
    dup2(launch->terminal, STDIN_FILENO);
    syscall(SYS_close_range, launch->channel + 1, ~0U, 0);

    for (;;) {
        int number = sigwaitinfo(&all, NULL);
        int status;
        if (number > 0 && number != SIGCHLD)
            kill(-command, number);
        if (waitpid(command, &status, WNOHANG | WUNTRACED) != command)
            continue;
        report(launch, WIFSTOPPED(status) ? MESSAGE_STOPPED : MESSAGE_EXITED, status);
        if (!WIFSTOPPED(status))
            _exit(0);
    }
}

static pid_t fork_command(const struct launch *launch)
{
    /* Copying init only to replace it at once would add a twentieth to start-up. */
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork)
    pid_t pid = vfork();
    if (pid == 0)
        execute(launch);
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork)
    return or_errno(pid);
}

static pid_t fork_leader(const struct launch *launch)
{
    pid_t pid = fork();
    if (pid == 0)
        lead_session(launch);
    return or_errno(pid);
}

pid_t spawn_command(int channel, const struct message *request, int words_file,
                    const struct enclosure *enclosure)
{
    __attribute__((cleanup(words_free))) struct words words = {0};
    struct launch launch = {.channel = channel,
                            .request = request,
                            .words = &words,
                            .enclosure = enclosure,
                            .terminal = -1};
    auto_fds struct fds inner = {0};
    auto_fds struct fds outer = {0};
    if (!words_read(&words, words_file, &request->start))
        return -ENOMEM;
    int status = make_streams(&launch, &inner, &outer);
    /* Before the fork, so that this comes ahead of anything that the child reports. */
    struct message started = {.kind = MESSAGE_STARTED, .command = request->command};
    if (status == 0)
        status = channel_send(channel, &started, sizeof started, &outer);
    if (status < 0)
        return status;
    fds_close(&outer);

    environ = words.environment; /* for execvp, which searches its PATH */
    pid_t pid = launch.terminal >= 0 ? fork_leader(&launch) : fork_command(&launch);
    environ = NULL;
    return pid;
}
