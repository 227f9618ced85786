/*
 * Reads one HTTP/1 message from bytes that come in any pieces. It refuses whatever two parsers
 * could read differently: folded lines, bare line feeds, and any doubt about where a body ends.
 */
#pragma once

#include <llhttp.h>

#include "http/head.h"

enum {
    /* Of a head, and of chunk extensions or trailers, which are dropped. */
    HTTP_HEAD_BYTES_MAX = 65536
};

enum http_role {
    HTTP_READ_REQUEST,
    HTTP_READ_REPLY,
    HTTP_READ_REPLY_TO_HEAD,
};

enum http_progress {
    HTTP_BAD = -1, /* `problem` says why */
    HTTP_MORE,
    HTTP_DONE,
};

struct http_reader {
    struct http_head head;
    /* Of a body that is HTTP_BY_LENGTH. Who moves its bytes by other means counts them off here. */
    uint64_t left;
    const char *problem; /* static */
    /* The rest is private. */
    llhttp_t parser;
    enum http_role role;
    struct buffer *body;
    size_t overhead;
    char method[24];
    unsigned words_read; /* of a request line */
    bool has_head;
    bool in_value;
    char last_byte;
};

/* Starts the next message. The reader is zero, or was used before; it must not move afterwards. */
void http_reader_start(struct http_reader *reader, enum http_role role);

/* Has anything of a request come, other than empty lines? */
bool http_reader_has_begun(const struct http_reader *reader);

/* Both take what they have read from the front of `in`. */
enum http_progress http_read_head(struct http_reader *reader, struct buffer *in);

/* Appends the body's content to `out`. `ended` says that nothing will follow what is in `in`. */
enum http_progress http_read_body(struct http_reader *reader, struct buffer *in, bool ended,
                                  struct buffer *out);

void http_reader_free(struct http_reader *reader);
