#include "http/head.h"

#include <string.h>

static const char *after(const char *text)
{
    return text + strlen(text) + 1;
}

bool http_next_field(const struct http_head *head, struct http_field *field)
{
    const char *start = buffer_text(&head->fields);
    const char *name = field->name ? after(field->value) : start;
    if (name >= start + head->fields.length)
        return false;
    *field = (struct http_field){name, after(name)};
    return true;
}

bool http_field_is(const struct http_field *field, const char *name)
{
    return strcasecmp(field->name, name) == 0;
}

bool http_field_is_one_of(const struct http_field *field, const char *const *names)
{
    while (*names && !http_field_is(field, *names))
        names++;
    return *names != NULL;
}

const char *http_value(const struct http_head *head, const char *name)
{
    for (struct http_field field = {0}; http_next_field(head, &field);)
        if (http_field_is(&field, name))
            return field.value;
    return NULL;
}

size_t http_count(const struct http_head *head, const char *name)
{
    size_t count = 0;
    for (struct http_field field = {0}; http_next_field(head, &field);)
        count += http_field_is(&field, name);
    return count;
}

void http_write_field(struct buffer *out, const char *name, const char *value)
{
    buffer_append_text(out, name);
    buffer_append_text(out, ": ");
    buffer_append_text(out, value);
    buffer_append_text(out, "\r\n");
}

void http_write_body(struct buffer *out, enum http_framing framing, const char *bytes,
                     size_t length)
{
    if (length == 0)
        return;
    if (framing == HTTP_CHUNKED)
        buffer_printf(out, "%zx\r\n", length);
    buffer_append(out, bytes, length);
    if (framing == HTTP_CHUNKED)
        buffer_append_text(out, "\r\n");
}

void http_write_end(struct buffer *out, enum http_framing framing)
{
    if (framing == HTTP_CHUNKED)
        buffer_append_text(out, "0\r\n\r\n");
}

void http_head_free(struct http_head *head)
{
    buffer_free(&head->first);
    buffer_free(&head->fields);
    *head = (struct http_head){0};
}
