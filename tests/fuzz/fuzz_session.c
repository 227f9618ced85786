/*
 * One whole connection through a gateway in this process, to a server that is also in it, in a
 * network namespace of its own. The input's first byte picks the port. The rest is a script, in
 * which each step is @, a letter for the client or its capital for the server, and text to send:
 *
 *     s  just sends               e  ends its half, once all is sent
 *     b  sends 40,000 bytes first c  closes
 *     p  stops or resumes reading r  resets
 *     q  sends, and the gateway does not run before the next step
 */
#include "fuzz.h"

#include <ctype.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "base/io.h"
#include "base/sockets.h"
#include "base/text.h"
#include "gateway/opening.h"
#include "gateway/stream.h"
#include "scrub_model.h"
#include "transcript.h"

#define SECRET "zq7-real-value-9"
#define STAND_IN "only-a-stand-in0"

enum port {
    PLAIN,
    RULED,
    WITH_SECRET,
    REFUSED,
    PORT_COUNT
};

enum {
    BULK_BYTES = 40000, /* more than a stream buffers */
    BULKS_MAX = 12,
    IDLE_TURNS_MAX = 200,
    ENDING_MS = 5000, /* far less than any deadline that would hide a stuck session */
    DESCRIPTORS_MAX = 100,
};

struct peer {
    int fd;
    struct buffer script; /* all that it was told to send */
    size_t sent;
    struct buffer got;
    bool is_paused;
    bool wants_end;
    bool is_closed;
};

static struct gateway gateway;
static int listeners[PORT_COUNT];
static struct endpoint endpoints[PORT_COUNT];
static enum port port;
static struct peer client, server;

static void enter_own_network(void)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    if (unshare(CLONE_NEWNET) < 0) {
        assert(unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0);
        assert(write_setting(AT_FDCWD, "/proc/self/setgroups", "deny") == 0);
        assert(write_setting(AT_FDCWD, "/proc/self/uid_map", "%u %u 1", uid, uid) == 0);
        assert(write_setting(AT_FDCWD, "/proc/self/gid_map", "%u %u 1", gid, gid) == 0);
    }
    auto_close int fd = socket_open(AF_INET, SOCK_DGRAM);
    assert(ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) == 0);
}

static void open_listener(enum port which)
{
    struct address address = address_of_ipv4("\x7f\0\0\1");
    union socket_address where = socket_address_of(address.bytes, 0);
    int fd = listeners[which] = socket_open(AF_INET, SOCK_STREAM);
    assert(socket_serve(fd, &where) == 0);
    assert(getsockname(fd, &where.any, &(socklen_t){sizeof where}) == 0);
    endpoints[which].host = host_of_address(&address);
    endpoints[which].port = socket_address_read(&where, address.bytes);
}

static void start_gateway(void)
{
    auto_buffer struct buffer briefing = {0};
    struct error error;
    buffer_printf(&briefing, "m%d\na127.0.0.1:%u\n", NETWORK_ALLOWLIST, endpoints[PLAIN].port);
    buffer_printf(&briefing, "aGET,HEAD,POST 127.0.0.1:%u/open/**\n", endpoints[RULED].port);
    buffer_printf(&briefing, "a127.0.0.1:%u\n", endpoints[WITH_SECRET].port);
    buffer_printf(&briefing, "hTOKEN@127.0.0.1:%u\n", endpoints[WITH_SECRET].port);
    buffer_append_text(&briefing, "s" SECRET "\nt" STAND_IN "\n");
    for (char *end = briefing.data; (end = strchr(end, '\n'));)
        *end++ = '\0';
    assert(settings_parse(&gateway.settings, &briefing, &error) == 0);
    /* Nobody reads the reports, so they are dropped once this is full. */
    int channel[2];
    assert(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, channel) == 0);
    gateway.tally.channel = channel[0];
    assert(gateway_start(&gateway, &error) == 0);
}

/* These three return whether anything moved. */
static bool move_peer(struct peer *peer)
{
    static char bytes[65536];
    if (peer->fd < 0)
        return false;
    size_t unsent = peer->script.length - peer->sent;
    ssize_t sent = unsent ? send(peer->fd, peer->script.data + peer->sent, unsent, 0) : 0;
    peer->sent += sent > 0 ? (size_t)sent : 0;
    bool ends = peer->wants_end && peer->sent == peer->script.length;
    if (ends)
        peer->wants_end = shutdown(peer->fd, SHUT_WR) < 0 && errno == EINTR;
    ssize_t got = peer->is_paused ? 0 : recv(peer->fd, bytes, sizeof bytes, 0);
    buffer_append(&peer->got, bytes, got > 0 ? (size_t)got : 0);
    return sent > 0 || got > 0 || ends;
}

static bool take_call(void)
{
    int fd =
        server.fd < 0 ? accept4(listeners[port], NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    assert(port != REFUSED);
    server.fd = fd;
    if (server.is_closed)
        close_fd(&server.fd);
    return true;
}

static bool turn_gateway(void)
{
    assert(event_base_loop(gateway.events, EVLOOP_ONCE | EVLOOP_NONBLOCK) >= 0);
    return event_base_get_max_events(gateway.events, EVENT_BASE_COUNT_ACTIVE, true) > 0;
}

/* A gateway that keeps waking while neither peer does anything is in a busy loop. */
static void settle(void)
{
    for (int idle_turns = 0;; idle_turns++) {
        assert(idle_turns < IDLE_TURNS_MAX);
        bool has_moved = take_call();
        has_moved |= move_peer(&client);
        has_moved |= move_peer(&server);
        if (!turn_gateway() && !has_moved)
            return;
        idle_turns = has_moved ? 0 : idle_turns;
    }
}

static void close_peer(struct peer *peer, bool resets)
{
    if (resets && peer->fd >= 0)
        socket_reset(move_fd(&peer->fd));
    close_fd(&peer->fd);
    peer->is_closed = true;
}

static void take_step(unsigned char letter, const char *text, size_t length)
{
    struct peer *peer = isupper(letter) ? &server : &client;
    int action = tolower(letter);
    if (action == 'b' && peer->script.length < (size_t)BULKS_MAX * BULK_BYTES) {
        memset(buffer_room(&peer->script, BULK_BYTES), 'x', BULK_BYTES);
        buffer_extend(&peer->script, BULK_BYTES);
    }
    buffer_append(&peer->script, text, length);
    peer->is_paused ^= action == 'p';
    peer->wants_end |= action == 'e';
    move_peer(peer);
    if (action == 'c' || action == 'r')
        close_peer(peer, action == 'r');
    if (action != 'q')
        settle();
}

static void play(const char *script, size_t size)
{
    int ends[2];
    assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    assert(ends[1] < DESCRIPTORS_MAX); /* or some are leaking */
    buffer_free(&client.script), buffer_free(&client.got);
    buffer_free(&server.script), buffer_free(&server.got);
    client = (struct peer){.fd = ends[0]};
    server = (struct peer){.fd = -1};
    port = (enum port)((unsigned char)script[0] % PORT_COUNT);
    opening_begin(&gateway, ends[1], &endpoints[port]);

    const char *end = script + size;
    for (const char *next, *step = memchr(script, '@', size); step && end - step >= 2;
         step = next) {
        next = memchr(step + 2, '@', (size_t)(end - step - 2));
        take_step((unsigned char)step[1], step + 2, (size_t)((next ? next : end) - step - 2));
    }
    close_peer(&client, false);
    close_peer(&server, false);
    uint64_t deadline_ms = now_ms() + ENDING_MS;
    for (settle(); !LIST_EMPTY(&gateway.sessions); settle()) {
        assert(now_ms() < deadline_ms);
        usleep(1000);
    }
    take_call();
    assert(gateway.outgoing_count == 0);
}

/* In any case, and also after a NUL. */
static bool holds(const struct buffer *bytes, const char *text)
{
    for (size_t at = 0; at < bytes->length; at += strlen(bytes->data + at) + 1)
        if (strcasestr(bytes->data + at, text))
            return true;
    return false;
}

static bool is_permitted(const char *method)
{
    return !method || strcasecmp(method, "GET") == 0 || strcasecmp(method, "HEAD") == 0 ||
           strcasecmp(method, "POST") == 0;
}

static void check_request(const struct http_head *head)
{
    const char *host = http_value(head, "Host");
    struct endpoint named;
    assert(http_count(head, "Host") == 1);
    assert(endpoint_parse(&named, host, strlen(host), &(struct error){0}) == 0);
    assert(host_is_localhost(&named.host) && (!named.port || named.port == endpoints[port].port));
    assert(head->first.data[0] == '/' || strcmp(head->first.data, "*") == 0);
    if (port == WITH_SECRET)
        assert(!http_value(head, "Range") && http_count(head, "Accept-Encoding") == 1 &&
               strcmp(http_value(head, "Accept-Encoding"), "identity") == 0);
    if (port != RULED)
        return;
    auto_free char *path = strndup(head->first.data, strcspn(head->first.data, "?"));
    auto_url_path struct url_path read = {0};
    assert(!strstr(path, "/../") && !ends_with(path, "/.."));
    assert(url_path_parse(&read, path, strlen(path), false, &(struct error){0}) == 0);
    assert(starts_with(read.strict.data, "/open/") || strcmp(read.strict.data, "/open") == 0);
    assert(is_permitted(head->method) && is_permitted(http_value(head, "X-HTTP-Method-Override")));
    assert(!http_value(head, "X-Forwarded-Host") && !http_value(head, "X-Original-URL"));
}

/* Appends to `kinds` an H for each HEAD request that the server got, and a dot for each other. */
static void check_requests(struct buffer *kinds)
{
    struct http_reader reader = {0};
    struct buffer *in = &server.got;
    const char *line_end = strchrnul(buffer_text(in), '\n');
    /* Where nothing is inspected, other protocols pass as they are. */
    bool is_http = port != PLAIN ||
                   memmem(buffer_text(in), (size_t)(line_end - buffer_text(in)), " HTTP/1.", 8);
    bool may_switch = holds(&server.script, " 101");
    while (is_http && in->length > 0) {
        auto_buffer struct buffer body = {0};
        http_reader_start(&reader, HTTP_READ_REQUEST);
        enum http_progress progress = http_read_head(&reader, in);
        /* A head may have grown past the limit when it was written out again. */
        assert(progress != HTTP_BAD || (port == PLAIN && kinds->length == 0) ||
               strstr(reader.problem, "64 KiB"));
        if (progress != HTTP_DONE)
            break;
        check_request(&reader.head);
        buffer_append_text(kinds, strcmp(reader.head.method, "HEAD") == 0 ? "H" : ".");
        assert(http_read_body(&reader, in, false, &body) != HTTP_BAD);
        is_http = !(may_switch && reader.head.upgrades);
    }
    http_reader_free(&reader);
}

/* The client gets well-formed replies, and finds the secret in none once it has decoded them. */
static void check_replies(const char *kinds)
{
    struct http_reader reader = {0};
    struct buffer *in = &client.got;
    /* A server that did not read its requests leaves it unknown which replies have bodies. */
    bool may_be_head = holds(&client.script, "head");
    while (in->length > 0 && (*kinds || !may_be_head)) {
        auto_buffer struct buffer body = {0};
        http_reader_start(&reader, *kinds == 'H' ? HTTP_READ_REPLY_TO_HEAD : HTTP_READ_REPLY);
        enum http_progress progress = http_read_head(&reader, in);
        assert(progress != HTTP_BAD || strstr(reader.problem, "64 KiB"));
        const struct http_head *head = &reader.head;
        if (progress != HTTP_DONE || starts_with(in->data, "{\"error\": \""))
            break; /* The gateway's own answer may repeat what the client said. */
        if (head->status == 101 && port == WITH_SECRET)
            assert(model_messages(NULL, in->data, in->length, &body));
        assert(http_read_body(&reader, in, false, &body) != HTTP_BAD);
        if (port == WITH_SECRET)
            assert(!holds(&head->first, SECRET) && !holds(&head->fields, SECRET) &&
                   !holds(&body, SECRET));
        if (head->status == 101)
            break;
        kinds += *kinds && head->status >= 200;
    }
    http_reader_free(&reader);
}

/* Or a gateway that passed nothing would pass every check. */
static void require_that_it_carries(void)
{
    char script[] = "0@sGET /open/ HTTP/1.1\r\nKey: " STAND_IN "\r\n\r\n"
                    "@SHTTP/1.1 200 OK\r\nContent-Length: 16\r\n\r\n" SECRET;
    for (; script[0] < '0' + REFUSED; script[0]++) {
        play(script, strlen(script));
        assert(strstr(buffer_text(&server.got), STAND_IN));
        assert(ends_with(buffer_text(&client.got), port == WITH_SECRET ? STAND_IN : SECRET));
    }
}

int LLVMFuzzerInitialize(const int *count, char ***arguments);

int LLVMFuzzerInitialize(const int *count, char ***arguments)
{
    (void)count, (void)arguments;
    signal(SIGPIPE, SIG_IGN);
    enter_own_network();
    for (enum port which = PLAIN; which < PORT_COUNT; which++)
        open_listener(which);
    start_gateway();
    require_that_it_carries();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    play((const char *)data, size);
    /* Without TLS, the secret is never added. */
    assert(!holds(&server.got, SECRET) || holds(&client.script, "zq7") ||
           holds(&client.script, "value-9"));
    auto_buffer struct buffer kinds = {0};
    check_requests(&kinds);
    bool speaks_tls = client.got.length > 0 && iscntrl((unsigned char)client.got.data[0]);
    if (port != PLAIN && !speaks_tls)
        check_replies(buffer_text(&kinds));
    return 0;
}
