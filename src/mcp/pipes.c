#include "mcp/pipes.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/brief_io.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "mcp/rpc.h"
#include "sandbox/supervise.h"

enum {
    CALLS_MAX = 32,
    CHUNK_BYTES = 65536,
    UNSENT_BYTES_MAX = 1 << 20, /* beyond which no more requests are read */
    PROGRESS_EVERY_MS = 1000,
    LAST_CALLS_PATIENCE_MS = 1500, /* after the end of stdin */
};

enum {
    WATCHED_SIGNALS,
    WATCHED_IN,
    WATCHED_OUT,
    WATCHED_CALLS
};

/* The replies to a batch, which go out as one list once nothing holds it. */
struct batch {
    struct buffer replies;
    size_t holders;
};

struct job {
    struct rpc call;
    struct batch *batch; /* may be NULL */
    pid_t pid;           /* 0 while it waits its turn */
    int result;          /* the pipe on which its process writes the whole reply */
    struct buffer reply;
    uint64_t started_ms;
    uint64_t seconds_told;
    bool is_cancelled;
};

struct server {
    const struct workplace *workplace;
    int signals;
    struct buffer line;
    bool drops_line;
    struct buffer unsent;
    struct job jobs[CALLS_MAX]; /* in the order of their coming */
    size_t job_count;
    uint64_t end_ms; /* NEVER until stdin has ended */
    int exit_code;
};

/* Where the next line is to be appended. `batch` may be NULL. */
static struct buffer *outlet(struct server *self, struct batch *batch)
{
    if (!batch)
        return &self->unsent;
    struct buffer *replies = &batch->replies;
    if (replies->length > 0)
        replies->data[replies->length - 1] = ','; /* in the place of the last line's end */
    return replies;
}

/* Takes the message. */
static void send_message(struct server *self, struct batch *batch, json_t *message)
{
    json_append_line(outlet(self, batch), message);
    json_decref(message);
}

static void release_batch(struct server *self, struct batch *batch)
{
    if (!batch || --batch->holders > 0)
        return;
    struct buffer *replies = &batch->replies;
    if (replies->length > 0)
        buffer_printf(&self->unsent, "[%.*s]\n", (int)replies->length - 1, replies->data);
    self->unsent.failed |= replies->failed;
    buffer_free(replies);
    free(batch);
}

static _Noreturn void do_job(struct server *self, const struct job *job, pid_t server, int result)
{
    supervise_return_signals(&self->signals, false);
    signal(SIGTERM, SIG_DFL);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != server ||
        dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0)
        _exit(EXIT_FAILURE);
    struct buffer text = {0};
    json_append_line(&text, rpc_reply(&job->call, tool_call(self->workplace, job->call.tool,
                                                            job->call.arguments)));
    _exit(text.failed || write_all(result, text.data, text.length) < 0);
}

static void start_job(struct server *self, struct job *job)
{
    int ends[2] = {-1, -1};
    pid_t server = getpid();
    job->pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (job->pid == 0)
        do_job(self, job, server, ends[1]);
    job->result = ends[0];
    close_fd(&ends[1]);
}

static void end_job(struct server *self, size_t index)
{
    struct job *job = &self->jobs[index];
    const char *failure = job->pid > 0
                              ? "holdfast failed during the call, which may have taken effect."
                              : "holdfast could not carry the call out. Try again.";
    int status = -1;
    if (job->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(job->pid, &status, 0));
    if (!job->is_cancelled && status == 0 && !job->reply.failed)
        buffer_append(outlet(self, job->batch), job->reply.data, job->reply.length);
    else if (!job->is_cancelled)
        send_message(self, job->batch, rpc_reply(&job->call, tool_failure(failure)));
    release_batch(self, job->batch);
    close_fd(&job->result);
    buffer_free(&job->reply);
    rpc_free(&job->call);
    memmove(job, job + 1, (--self->job_count - index) * sizeof *job);
}

/* A model that sends several calls at once means them in their order, as far as that is quick. */
static bool must_wait(const struct server *self, size_t index)
{
    const struct tool *tool = self->jobs[index].call.tool;
    for (size_t i = 0; i < index; i++) {
        const struct tool *earlier = self->jobs[i].call.tool;
        if (earlier->effect != TOOL_RUNS || (earlier == tool && tool->run == tool_run_code))
            return true;
    }
    return false;
}

static void start_jobs(struct server *self)
{
    for (size_t i = 0; i < self->job_count;) {
        struct job *job = &self->jobs[i];
        if (job->pid == 0 && !job->is_cancelled && !must_wait(self, i))
            start_job(self, job);
        if (job->pid < 0 || (job->pid == 0 && job->is_cancelled))
            end_job(self, i);
        else
            i++;
    }
}

static void cancel_job(struct job *job)
{
    if (job->pid > 0 && !job->is_cancelled)
        kill(job->pid, SIGTERM);
    job->is_cancelled = true;
}

/* Takes `rpc`. */
static void take_message(struct server *self, struct rpc rpc, struct batch *batch)
{
    for (size_t i = 0; rpc.kind == RPC_CANCEL && i < self->job_count; i++)
        if (json_equal(self->jobs[i].call.id, rpc.id))
            cancel_job(&self->jobs[i]);
    if (rpc.kind == RPC_CANCEL)
        start_jobs(self); /* frees the place of one that was waiting, for the next line */
    if (rpc.kind == RPC_REPLY)
        send_message(self, batch, json_incref(rpc.reply));
    if (rpc.kind == RPC_CALL && self->job_count < CALLS_MAX) {
        self->jobs[self->job_count++] =
            (struct job){.call = rpc, .batch = batch, .result = -1, .started_ms = now_ms()};
        if (batch)
            batch->holders++;
        return;
    }
    if (rpc.kind == RPC_CALL)
        send_message(
            self, batch,
            rpc_reply(&rpc, tool_failure("Too many calls are under way. Wait for one to end.")));
    rpc_free(&rpc);
}

static void take_line(struct server *self)
{
    const struct buffer *line = &self->line;
    if (strspn(buffer_text(line), " \t\r") == line->length)
        return;
    struct rpc rpc = rpc_read(line->data, line->length, self->workplace);
    if (rpc.kind != RPC_BATCH) {
        take_message(self, rpc, NULL);
        return;
    }
    struct batch *batch = calloc(1, sizeof *batch);
    self->unsent.failed |= !batch;
    if (batch)
        batch->holders = 1;
    for (size_t i = 0; batch && i < json_array_size(rpc.message); i++)
        take_message(self, rpc_read_member(&rpc, i, self->workplace), batch);
    release_batch(self, batch);
    rpc_free(&rpc);
}

static void take_bytes(struct server *self, const char *bytes, size_t length)
{
    for (const char *end = bytes + length; bytes < end;) {
        const char *stop = memchr(bytes, '\n', (size_t)(end - bytes));
        if (!self->drops_line)
            buffer_append(&self->line, bytes, (size_t)((stop ? stop : end) - bytes));
        bool is_too_long = self->line.length > MESSAGE_BYTES_MAX || self->line.failed;
        if (is_too_long)
            send_message(self, NULL, rpc_refuse_size());
        else if (stop)
            take_line(self);
        if (stop || is_too_long)
            buffer_free(&self->line);
        self->drops_line = !stop && (self->drops_line || is_too_long);
        bytes = stop ? stop + 1 : end;
    }
}

static void read_requests(struct server *self)
{
    char chunk[CHUNK_BYTES];
    ssize_t count = brief_read(STDIN_FILENO, chunk, sizeof chunk);
    if (count > 0)
        take_bytes(self, chunk, (size_t)count);
    if (count > 0 || count == -EAGAIN)
        return;
    take_bytes(self, "\n", 1);
    self->end_ms = now_ms() + LAST_CALLS_PATIENCE_MS;
}

static void write_replies(struct server *self, short events)
{
    ssize_t count = events & POLLOUT
                        ? brief_write(STDOUT_FILENO, self->unsent.data, self->unsent.length)
                        : -EPIPE;
    if (count >= 0)
        buffer_drop_front(&self->unsent, (size_t)count);
    else if (count != -EAGAIN)
        self->end_ms = 0;
}

/* Returns false at its end. */
static bool read_reply(struct job *job)
{
    char chunk[CHUNK_BYTES];
    ssize_t count = TEMP_FAILURE_RETRY(read(job->result, chunk, sizeof chunk));
    if (count > 0)
        buffer_append(&job->reply, chunk, (size_t)count);
    return count > 0;
}

/* Returns when the next is due. */
static uint64_t tell_progress(struct server *self)
{
    uint64_t due_ms = NEVER;
    for (struct job *job = self->jobs; job < self->jobs + self->job_count; job++) {
        if (!job->call.progress_token || job->is_cancelled)
            continue;
        uint64_t seconds = (now_ms() - job->started_ms) / PROGRESS_EVERY_MS;
        if (seconds > job->seconds_told && self->unsent.length < UNSENT_BYTES_MAX)
            send_message(self, NULL, rpc_progress(&job->call, seconds));
        job->seconds_told = seconds;
        due_ms = smaller(due_ms, job->started_ms + (seconds + 1) * PROGRESS_EVERY_MS);
    }
    return due_ms;
}

static int serve_once(struct server *self)
{
    uint64_t due_ms = smaller(tell_progress(self), self->end_ms);
    bool listens = self->end_ms == NEVER && self->unsent.length < UNSENT_BYTES_MAX;
    struct pollfd watched[WATCHED_CALLS + CALLS_MAX] = {
        [WATCHED_SIGNALS] = {self->signals, POLLIN, 0},
        [WATCHED_IN] = {listens ? STDIN_FILENO : -1, POLLIN, 0},
        [WATCHED_OUT] = {STDOUT_FILENO, self->unsent.length > 0 ? POLLOUT : 0, 0},
    };
    size_t count = self->job_count;
    for (size_t i = 0; i < count; i++)
        watched[WATCHED_CALLS + i] = (struct pollfd){self->jobs[i].result, POLLIN, 0};
    if (poll(watched, WATCHED_CALLS + count, ms_until(due_ms)) < 0)
        return errno == EINTR ? 0 : negative_errno();
    int number = watched[WATCHED_SIGNALS].revents ? supervise_next_signal(self->signals) : 0;
    if (watched[WATCHED_OUT].revents)
        write_replies(self, watched[WATCHED_OUT].revents);
    for (size_t i = count; i-- > 0;)
        if (watched[WATCHED_CALLS + i].revents && !read_reply(&self->jobs[i]))
            end_job(self, i);
    if (watched[WATCHED_IN].revents && self->end_ms == NEVER)
        read_requests(self);
    if (supervise_cancels(number)) {
        self->exit_code = EXIT_SIGNAL_BASE + number;
        self->end_ms = 0;
    }
    start_jobs(self);
    return self->unsent.failed ? -ENOMEM : 0;
}

static bool is_over(const struct server *self)
{
    return self->end_ms != NEVER &&
           (now_ms() >= self->end_ms || self->job_count + self->unsent.length == 0);
}

int mcp_serve_stdio(const struct workplace *workplace, struct error *error)
{
    struct server self = {
        .workplace = workplace, .signals = supervise_take_signals(), .end_ms = NEVER};
    int status = self.signals < 0 ? self.signals : 0;
    while (status == 0 && !is_over(&self))
        status = serve_once(&self);
    while (self.job_count > 0) {
        struct job *job = &self.jobs[self.job_count - 1];
        job->is_cancelled = true;
        if (job->pid > 0)
            kill(job->pid, SIGKILL);
        end_job(&self, self.job_count - 1);
    }
    buffer_free(&self.line);
    buffer_free(&self.unsent);
    close_fd(&self.signals);
    return status < 0 ? fail(error, -status, "cannot serve the client") : self.exit_code;
}
