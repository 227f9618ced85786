/*
 * Those who are connected to a holder. A follower gets output only when poll finds its link
 * writable, which for a Unix socket means three quarters empty. So its last packet always fits.
 */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/sockets.h"
#include "processes/holder.h"
#include "processes/protocol.h"

enum {
    ORDER_PATIENCE_MS = 5000,
    STALL_PATIENCE_MS = 30000,
};

static void send_away(struct guest *guest)
{
    close_fd(&guest->link);
    *guest = (struct guest){.role = ROLE_GONE, .link = -1, .due_ms = NEVER};
}

static void turn_down(struct guest *guest, const struct error *error)
{
    link_send_failure(guest->link, error);
    send_away(guest);
}

size_t guests_count(const struct holder *holder, enum role role)
{
    size_t count = 0;
    for (size_t i = 0; i < holder->guest_count; i++)
        count += holder->guests[i].role == role;
    return count;
}

bool guests_have_room(const struct holder *holder)
{
    for (size_t i = 0; i < holder->guest_count; i++)
        if (holder->guests[i].role == ROLE_FOLLOWER && !holder->guests[i].has_room)
            return false;
    return true;
}

static void begin_following(const struct holder *holder, struct guest *guest, int link)
{
    *guest = (struct guest){ROLE_FOLLOWER, link, true, NEVER};
    if (fcntl(link, F_SETFL, O_NONBLOCK) < 0 ||
        link_send_json(link, PACKET_EVENT, json_pack("{s:I}", "pid", (json_int_t)holder->pid)) < 0)
        send_away(guest);
}

void guests_add_follower(struct holder *holder, int link)
{
    begin_following(holder, &holder->guests[holder->guest_count++], link);
}

void guests_pass_output(struct holder *holder, enum packet_kind kind, const char *bytes,
                        size_t length)
{
    for (size_t i = 0; i < holder->guest_count; i++) {
        struct guest *guest = &holder->guests[i];
        if (guest->role != ROLE_FOLLOWER)
            continue;
        guest->has_room = false;
        guest->due_ms = now_ms() + STALL_PATIENCE_MS;
        if (link_send(guest->link, kind, bytes, length, NULL) < 0)
            send_away(guest);
    }
}

static void dismiss(struct guest *guest, json_t *answer)
{
    if (answer)
        link_send_json(guest->link, PACKET_ANSWER, answer);
    send_away(guest);
}

void guests_dismiss(struct holder *holder, enum role role, json_t *answer)
{
    for (size_t i = 0; i < holder->guest_count; i++)
        if (holder->guests[i].role == role)
            dismiss(&holder->guests[i], json_incref(answer));
}

struct visit {
    struct holder *holder;
    struct guest *guest;
    struct order order;
    struct fds *fds;
};

/* A method that leaves the guest new has done its work, and the guest is told so. */
typedef int visit_method(struct visit *visit, struct error *error);

static int describe(struct visit *visit, struct error *error)
{
    const struct order *details = &visit->holder->job->details;
    json_t *answer = json_pack("{s:I,s:s*,s:s*}", "pid", (json_int_t)visit->holder->pid, "tag",
                               order_text(details, "tag"), "config", order_text(details, "config"));
    if (!answer)
        return out_of_memory(error);
    dismiss(visit->guest, answer);
    return 0;
}

static int follow(struct visit *visit, struct error *error)
{
    if (visit->fds->count != 1)
        return fail(error, EPROTO, "cannot follow the process");
    if (guests_count(visit->holder, ROLE_FOLLOWER) == FOLLOWERS_MAX)
        return refuse_as(error, EAGAIN,
                         "%d clients are connected to the process, which is all that may be",
                         FOLLOWERS_MAX);
    dismiss(visit->guest, json_object());
    begin_following(visit->holder, visit->guest, move_fd(&visit->fds->items[0]));
    return 0;
}

static int refuse_input(struct error *error)
{
    return refuse(error, "the process's stdin is closed. To keep it open, start the process with "
                         "`stdin: true`");
}

static int queue_writer(struct visit *visit, struct error *error)
{
    const struct holder *holder = visit->holder;
    if (order_flag(&visit->order, "has_terminal") != holder->has_terminal)
        return refuse(error, holder->has_terminal ? "the process has a PTY, so write to that"
                                                  : "the process has no PTY");
    if (guests_count(holder, ROLE_QUEUED) == QUEUED_WRITERS_MAX)
        return refuse_as(error, EAGAIN, "%d writes are waiting for the process to read",
                         QUEUED_WRITERS_MAX);
    visit->guest->role = ROLE_QUEUED;
    return 0;
}

/* A write that is under way has its own copy, and so is finished first. */
static int close_stdin(struct visit *visit, struct error *error)
{
    if (visit->holder->has_terminal)
        return refuse(error, "a PTY's input cannot be closed. Send Ctrl-D (byte 4) instead");
    close_fd(&visit->holder->input);
    return 0;
}

static int terminate(struct visit *visit, struct error *error)
{
    (void)error;
    holder_signal(visit->holder, SIGTERM);
    return 0;
}

static int kill_process(struct visit *visit, struct error *error)
{
    (void)error;
    visit->guest->role = ROLE_KILLER;
    holder_signal(visit->holder, SIGKILL);
    return 0;
}

static int resize(struct visit *visit, struct error *error)
{
    if (!visit->holder->has_terminal)
        return refuse(error, "the process has no PTY");
    struct winsize size = size_asked(&visit->order);
    return ioctl(visit->holder->input, TIOCSWINSZ, &size) < 0
               ? fail(error, errno, "cannot resize the PTY")
               : 0;
}

static int run_method(struct visit *visit, struct error *error)
{
    static const struct {
        const char *name;
        visit_method *run;
    } methods[] = {
        {PROCESS_LIST, describe},       {PROCESS_FOLLOW, follow},
        {PROCESS_WRITE, queue_writer},  {PROCESS_CLOSE_STDIN, close_stdin},
        {PROCESS_TERMINATE, terminate}, {PROCESS_KILL, kill_process},
        {PROCESS_RESIZE, resize},
    };
    const char *name = order_text(&visit->order, "method");
    for (size_t i = 0; name && i < COUNT_OF(methods); i++)
        if (strcmp(name, methods[i].name) == 0)
            return methods[i].run(visit, error);
    return refuse(error, "a process has no such method");
}

static void take_order(struct holder *holder, struct guest *guest)
{
    auto_packet struct packet packet = {0};
    struct visit visit = {.holder = holder, .guest = guest, .fds = &packet.fds};
    struct error error;
    guest->due_ms = NEVER;
    if (link_receive(guest->link, &packet, ORDER_BYTES_MAX) < 0 ||
        order_take(&visit.order, &packet) < 0)
        send_away(guest);
    else if (run_method(&visit, &error) < 0)
        turn_down(guest, &error);
    else if (guest->role == ROLE_NEW)
        dismiss(guest, json_object());
    order_free(&visit.order);
}

/* The guest does the writing, so a process that does not read holds up nobody else. */
static void lend_input(struct holder *holder)
{
    for (size_t i = 0; i < holder->guest_count; i++) {
        struct guest *guest = &holder->guests[i];
        struct error error;
        if (guest->role != ROLE_QUEUED || guests_count(holder, ROLE_WRITER) > 0)
            continue;
        guest->role = ROLE_WRITER;
        if (holder->input < 0 && refuse_input(&error) < 0)
            turn_down(guest, &error);
        else if (link_send(guest->link, PACKET_STREAMS, "", 0, &(struct fds){{holder->input}, 1}) <
                 0)
            send_away(guest);
    }
}

uint64_t guests_watch(const struct holder *holder, struct pollfd *watched)
{
    uint64_t due_ms = NEVER;
    watched[0] =
        (struct pollfd){holder->guest_count < GUESTS_MAX ? holder->entry.listener : -1, POLLIN, 0};
    for (size_t i = 0; i < holder->guest_count; i++) {
        const struct guest *guest = &holder->guests[i];
        bool is_full = guest->role == ROLE_FOLLOWER && !guest->has_room;
        watched[1 + i] = (struct pollfd){guest->link, is_full ? POLLIN | POLLOUT : POLLIN, 0};
        due_ms = smaller(due_ms, guest->due_ms);
    }
    return due_ms;
}

/* After its order a guest has nothing to say, so input from it is taken as its going. */
static void advance(struct holder *holder, struct guest *guest, short events)
{
    struct error error;
    if (events && guest->role == ROLE_NEW) {
        take_order(holder, guest);
    } else if (events == POLLOUT) {
        guest->has_room = true;
        guest->due_ms = NEVER;
    } else if (events) {
        send_away(guest);
    } else if (now_ms() >= guest->due_ms) {
        refuse_as(&error, EAGAIN,
                  "the client fell behind the process's output for %d s. The process goes on, so "
                  "connect again",
                  STALL_PATIENCE_MS / 1000);
        turn_down(guest, &error);
    }
}

static void admit(struct holder *holder)
{
    int link = socket_accept(holder->entry.listener, SOCK_NONBLOCK);
    if (link >= 0)
        holder->guests[holder->guest_count++] =
            (struct guest){ROLE_NEW, link, false, now_ms() + ORDER_PATIENCE_MS};
}

void guests_advance(struct holder *holder, const struct pollfd *watched)
{
    for (size_t i = 0; i < holder->guest_count; i++)
        advance(holder, &holder->guests[i], watched[1 + i].revents);
    lend_input(holder);
    size_t kept = 0;
    for (size_t i = 0; i < holder->guest_count; i++)
        if (holder->guests[i].role != ROLE_GONE)
            holder->guests[kept++] = holder->guests[i];
    holder->guest_count = kept;
    if (watched[0].revents)
        admit(holder);
}
