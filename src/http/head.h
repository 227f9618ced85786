/* The head of an HTTP/1 request or reply, as parsed fields. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

enum http_framing {
    HTTP_NO_BODY,
    HTTP_BY_LENGTH,
    HTTP_CHUNKED,
    HTTP_UNTIL_CLOSE,
};

/* No string in it has a control character other than a tab. */
struct http_head {
    const char *method;  /* of a request; its reader's */
    int status;          /* of a reply */
    struct buffer first; /* a request's target, or a reply's reason */
    int minor_version;
    struct buffer fields; /* NAME, NUL, VALUE, NUL, and so on */
    enum http_framing framing;
    uint64_t length;
    bool keeps_alive;
    bool upgrades;
};

struct http_field {
    const char *name;
    const char *value;
};

/* Steps to the next field, starting from a zeroed one. Returns false after the last. */
bool http_next_field(const struct http_head *head, struct http_field *field);

bool http_field_is(const struct http_field *field, const char *name);

/* `names` ends with NULL. */
bool http_field_is_one_of(const struct http_field *field, const char *const *names);

/* The first value of a field, or NULL. */
const char *http_value(const struct http_head *head, const char *name);
size_t http_count(const struct http_head *head, const char *name);

void http_write_field(struct buffer *out, const char *name, const char *value);

/* Writes a piece of a body. For HTTP_CHUNKED, http_write_end must follow the last. */
void http_write_body(struct buffer *out, enum http_framing framing, const char *bytes,
                     size_t length);
void http_write_end(struct buffer *out, enum http_framing framing);

void http_head_free(struct http_head *head);
