#include "web/client.h"

#include <openssl/err.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"

enum {
    READ_BYTES = 65536,
    LINGER_MS = 2000,
    LATE_TRIES_MAX = 16,
    TRIES_PER_PATIENCE = 16,
};

static int gone(struct client *client, struct error *error)
{
    client->must_close = true;
    return refuse_as(error, EPIPE, "the client has gone");
}

static int too_slow(struct error *error)
{
    return refuse_as(error, ETIMEDOUT, "the client is too slow");
}

/* The server's link is watched for its end alone, since it may hold an answer. */
static int wait_for_socket(struct client *client, short events, uint64_t deadline_ms,
                           struct error *error)
{
    struct pollfd watched[] = {{client->fd, events, 0}, {client->server, 0, 0}};
    int count = (int)TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), ms_until(deadline_ms)));
    if (count == 0)
        return too_slow(error);
    return count < 0 || watched[1].revents ? gone(client, error) : 0;
}

/* After a call that moved nothing. Returns 0 if it is worth making again. */
static int wait_to_retry(struct client *client, int outcome, short events, uint64_t deadline_ms,
                         struct error *error)
{
    if (client->tls) {
        int reason = SSL_get_error(client->tls, outcome);
        ERR_clear_error();
        if (reason != SSL_ERROR_WANT_READ && reason != SSL_ERROR_WANT_WRITE)
            return gone(client, error);
        events = reason == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    } else if (errno != EAGAIN && errno != EINTR) {
        return gone(client, error);
    }
    return wait_for_socket(client, events, deadline_ms, error);
}

int client_wait_among(struct client *client, struct pollfd *all, size_t count, uint64_t deadline_ms,
                      struct error *error)
{
    all[0] = (struct pollfd){client->fd, POLLRDHUP, 0};
    all[1] = (struct pollfd){client->server, 0, 0};
    int ready = (int)TEMP_FAILURE_RETRY(poll(all, count, ms_until(deadline_ms)));
    return ready < 0 || all[0].revents || all[1].revents ? gone(client, error) : ready;
}

int client_wait(struct client *client, struct pollfd *watched, size_t count, uint64_t deadline_ms,
                struct error *error)
{
    struct pollfd all[2 + CLIENT_WATCHED_MAX];
    count = smaller(count, CLIENT_WATCHED_MAX);
    for (size_t i = 0; i < count; i++)
        all[2 + i] = watched[i];
    int ready = client_wait_among(client, all, 2 + count, deadline_ms, error);
    for (size_t i = 0; i < count; i++)
        watched[i] = all[2 + i];
    return ready;
}

int client_read(struct client *client, struct buffer *out, uint64_t deadline_ms,
                struct error *error)
{
    if (out != &client->in && client->in.length > 0) {
        int length = (int)client->in.length;
        buffer_append(out, client->in.data, client->in.length);
        buffer_truncate(&client->in, 0);
        return out->failed ? out_of_memory(error) : length;
    }
    char *room = buffer_room(out, READ_BYTES);
    if (!room)
        return out_of_memory(error);
    /* TLS has records that carry nothing, with which a client can keep the socket readable. */
    for (int late_tries = 0; late_tries < LATE_TRIES_MAX; late_tries += now_ms() >= deadline_ms) {
        int count = client->tls ? SSL_read(client->tls, room, READ_BYTES)
                                : (int)recv(client->fd, room, READ_BYTES, 0);
        if (count >= 0) {
            buffer_extend(out, (size_t)count);
            return count;
        }
        int status = wait_to_retry(client, count, POLLIN, deadline_ms, error);
        if (status < 0)
            return status;
    }
    return too_slow(error);
}

static uint64_t bytes_sent_by_tls(const struct client *client)
{
    return client->tls ? BIO_number_written(SSL_get_wbio(client->tls)) : 0;
}

/*
 * poll tells of room only once a third of the socket's buffer is free, which can be over a
 * megabyte. A reader that is slow but steady would seem to have stalled, so this also tries
 * unprompted.
 */
static int write_some(struct client *client, const void *bytes, int size, struct error *error)
{
    for (uint64_t moved_ms = now_ms();;) {
        uint64_t sent_before = bytes_sent_by_tls(client);
        int count = client->tls ? SSL_write(client->tls, bytes, size)
                                : (int)send(client->fd, bytes, (size_t)size, MSG_NOSIGNAL);
        if (count > 0)
            return count;
        if (bytes_sent_by_tls(client) != sent_before)
            moved_ms = now_ms();
        if (now_ms() - moved_ms > client->patience_ms)
            return too_slow(error);
        uint64_t retry_ms = now_ms() + client->patience_ms / TRIES_PER_PATIENCE + 1;
        if (wait_to_retry(client, count, POLLOUT, retry_ms, &(struct error){0}) == -EPIPE)
            return gone(client, error);
    }
}

int client_write(struct client *client, const void *bytes, size_t length, struct error *error)
{
    for (const char *next = bytes; length > 0;) {
        int count = write_some(client, next, (int)smaller(length, 1 << 20), error);
        if (count < 0) {
            client->must_close = true;
            return count;
        }
        next += count;
        length -= (size_t)count;
    }
    return 0;
}

void client_read_last(struct client *client, struct buffer *out)
{
    enum {
        READS_MAX = 16
    };
    for (int i = 0; i < READS_MAX; i++)
        if (client_read(client, out, 0, &(struct error){0}) <= 0)
            break;
}

bool client_has_input(const struct client *client)
{
    return client->in.length > 0 || (client->tls && SSL_pending(client->tls) > 0);
}

int client_start_tls(struct client *client, SSL_CTX *context, struct error *error)
{
    uint64_t deadline_ms = now_ms() + client->patience_ms;
    client->tls = SSL_new(context);
    if (!client->tls || SSL_set_fd(client->tls, client->fd) != 1)
        return out_of_memory(error);
    SSL_clear_mode(client->tls, SSL_MODE_AUTO_RETRY); /* so that a read returns after each record */
    int status = 0;
    for (int outcome; status == 0 && (outcome = SSL_accept(client->tls)) != 1;)
        status = wait_to_retry(client, outcome, POLLIN, deadline_ms, error);
    return status;
}

/* Closing with input unread would reset the connection, and the client might lose the reply. */
static void linger(struct client *client)
{
    uint64_t deadline_ms = now_ms() + smaller(LINGER_MS, client->patience_ms);
    char unwanted[READ_BYTES];
    shutdown(client->fd, SHUT_WR);
    while (now_ms() < deadline_ms &&
           wait_for_socket(client, POLLIN, deadline_ms, &(struct error){0}) == 0 &&
           recv(client->fd, unwanted, sizeof unwanted, 0) > 0)
        continue;
}

void client_close(struct client *client)
{
    bool is_cut = client->status != 0 && !client->has_ended_reply;
    if (client->tls && !is_cut && SSL_is_init_finished(client->tls))
        SSL_shutdown(client->tls);
    if (client->has_ended_reply && (client->must_close || !client->has_read_body))
        linger(client);
    SSL_free(client->tls);
    close_fd(&client->fd);
    http_reader_free(&client->reader);
    buffer_free(&client->path);
    buffer_free(&client->query);
    buffer_free(&client->in);
    buffer_free(&client->fields);
}
