/*
 * A watch streams its events. A watcher keeps them until it is asked: it is a background process of
 * the sandbox's, so it lives within the sandbox's limits and no longer than the sandbox.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "base/io.h"
#include "base/random.h"
#include "base/sockets.h"
#include "errands/notify.h"

#define ASK_EVENTS 'e'
#define ASK_END 'x'

enum {
    WATCHES_MAX = 16, /* of both kinds. The first must not fill the warden's ERRAND_PLACES */
    QUEUE_BYTES_MAX = 2 << 20,
    WATCHER_ID_LENGTH = 16,
    PATIENCE_SECONDS = 10,
};

typedef int attach_function(int fd, const struct sockaddr *address, socklen_t size);

static int bind_to(int fd, const struct sockaddr *address, socklen_t size)
{
    return bind(fd, address, size);
}

static int connect_to(int fd, const struct sockaddr *address, socklen_t size)
{
    return connect(fd, address, size);
}

/* An abstract name is in the sandbox's own network, and goes with its socket. */
static int open_by_name(attach_function *attach, const char *kind, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "holdfast-%s-%.64s", kind, name);
    auto_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd < 0 || attach(fd, (const struct sockaddr *)&address, sizeof address) < 0
               ? negative_errno()
               : move_fd(&fd);
}

/* Returns a descriptor that holds one of the sandbox's places for a watch. */
static int take_place(struct error *error)
{
    for (int i = 0; i < WATCHES_MAX; i++) {
        int place = open_by_name(bind_to, "watch", (char[]){(char)('a' + i), '\0'});
        if (place != -EADDRINUSE)
            return place < 0 ? fail(error, -place, "cannot begin a watch") : place;
    }
    return refuse_as(error, EAGAIN,
                     "the sandbox has %d watches, which is all that it may. Stop one", WATCHES_MAX);
}

int inside_watch(struct inside *self, struct error *error)
{
    auto_close int place = take_place(error);
    if (place < 0)
        return place;
    auto_notifier struct notifier notifier;
    if (notifier_open(&notifier, self, error) < 0)
        return -error->code;
    inside_add_record(self, &(struct order){0});
    while (inside_flush(self, STDOUT_FILENO, error) == 0) {
        poll(&(struct pollfd){notifier.fd, POLLIN, 0}, 1, -1);
        if (notifier_read(&notifier, error) < 0)
            break;
    }
    return -error->code;
}

static int fill_queue(struct notifier *notifier, struct error *error)
{
    int status;
    while ((status = notifier_read(notifier, error)) > 0)
        if (notifier->errand->out.length > QUEUE_BYTES_MAX)
            return refuse_as(error, EAGAIN,
                             "the watcher of %.800s has ended, with more events than it can keep. "
                             "Ask for them more often",
                             notifier->top);
    return status;
}

/* Returns the connection, or a negative errno. */
static int accept_asker(int listener, char *request)
{
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    auto_close int asker = socket_accept(listener, 0);
    if (asker < 0 || setsockopt(asker, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0 ||
        setsockopt(asker, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        read(asker, request, 1) != 1)
        return -EPIPE;
    return move_fd(&asker);
}

/* Events are taken before each answer, so that one holds whatever happened before it was asked for.
 */
static _Noreturn void serve_watcher(struct notifier *notifier, int listener, int place)
{
    struct error error;
    int status = 0;
    for (;;) {
        struct pollfd watched[] = {{listener, POLLIN, 0},
                                   {status < 0 ? -1 : notifier->fd, POLLIN, 0}};
        poll(watched, COUNT_OF(watched), -1);
        char request = 0;
        auto_close int asker = watched[0].revents ? accept_asker(listener, &request) : -1;
        if (status == 0)
            status = fill_queue(notifier, &error);
        if (asker < 0)
            continue;
        if (request == ASK_EVENTS && status < 0)
            inside_add_end(notifier->errand, status, &error);
        if (request != ASK_EVENTS || inside_flush(notifier->errand, asker, &error) < 0 ||
            status < 0) {
            close(place); /* before the asker learns of the end */
            close(listener);
            _exit(EXIT_SUCCESS);
        }
    }
}

static void leave_errand(void)
{
    setsid();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
}

int inside_add_watcher(struct inside *self, struct error *error)
{
    auto_close int place = take_place(error);
    if (place < 0)
        return place;
    auto_notifier struct notifier notifier;
    if (notifier_open(&notifier, self, error) < 0)
        return -error->code;
    char id[WATCHER_ID_LENGTH + 1];
    int status = random_word(id, WATCHER_ID_LENGTH);
    auto_close int listener = status < 0 ? status : open_by_name(bind_to, "watcher", id);
    pid_t child = listener < 0                      ? listener
                  : listen(listener, SOMAXCONN) < 0 ? negative_errno()
                                                    : or_errno(fork());
    if (child < 0)
        return fail(error, -child, "cannot start a watcher");
    if (child == 0) {
        leave_errand();
        serve_watcher(&notifier, listener, place);
    }
    struct order record = {0};
    order_add(&record, "id", id);
    inside_add_record(self, &record);
    return 0;
}

static int ask_watcher(const char *id, char request, struct error *error)
{
    auto_close int watcher = open_by_name(connect_to, "watcher", id);
    if (watcher == -ECONNREFUSED)
        return refuse_as(error, ENOENT, "the sandbox has no watcher with the id '%.64s'", id);
    int status = watcher < 0 ? watcher : write_all(watcher, &request, 1);
    if (status == 0)
        status = pour(watcher, STDOUT_FILENO, &(uint64_t){0});
    return status < 0 ? fail(error, -status, "cannot reach the watcher") : 0;
}

int inside_poll_watcher(struct inside *self, struct error *error)
{
    return ask_watcher(self->operands[0], ASK_EVENTS, error);
}

int inside_end_watcher(struct inside *self, struct error *error)
{
    return ask_watcher(self->operands[0], ASK_END, error);
}
