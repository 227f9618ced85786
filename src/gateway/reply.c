#include "gateway/reply.h"

#include <string.h>

#include "gateway/refuse.h"

enum {
    STATUS_PARTIAL = 206,
    STATUS_PROXY_LOGIN = 407,
};

static bool is_encoded(const struct http_head *head)
{
    static const char *const coding_fields[] = {
        "Connect-Content-Encoding",
        "Content-Encoding",
        "Grpc-Encoding",
        NULL,
    };
    for (struct http_field field = {0}; http_next_field(head, &field);)
        if (http_field_is_one_of(&field, coding_fields) && field.value[0] &&
            strcasecmp(field.value, "identity") != 0)
            return true;
    return false;
}

/* The request asked for neither of these. */
static const char *why_unreadable(const struct http_head *head)
{
    if (head->framing == HTTP_NO_BODY || (head->framing == HTTP_BY_LENGTH && head->length == 0))
        return NULL;
    if (is_encoded(head))
        return "its reply is compressed, so it could not be checked for secrets";
    if (head->status == STATUS_PARTIAL)
        return "its reply is only a part, so it could not be checked for secrets";
    return NULL;
}

bool reply_judge(struct session *session, const struct http_head *head,
                 const struct passage *passage)
{
    const char *reason = session->has_secrets ? why_unreadable(head) : NULL;
    if (reason)
        refuse_session(session, (struct objection){STATUS_BAD_GATEWAY, .reason = reason});
    else if (head->status == STATUS_SWITCHING && !passage->upgrades)
        fail_session(session, "it switched to a protocol that was not asked for");
    else if (head->status == STATUS_PROXY_LOGIN && upstream_is_forwarded(session))
        fail_session(session, "the proxy answered %d", head->status);
    return !session->refusal_status;
}

static void write_head(const struct session *session, const struct http_head *head,
                       const struct passage *passage, struct buffer *out)
{
    buffer_printf(out, "HTTP/1.%d %d %s\r\n", head->minor_version, head->status,
                  buffer_text(&head->first));
    for (struct http_field field = {0}; http_next_field(head, &field);)
        if (!http_field_is(&field, "Connection") &&
            !(session->has_secrets && http_field_is(&field, "Accept-Ranges")))
            http_write_field(out, field.name, field.value);
    if (head->status == STATUS_SWITCHING)
        http_write_field(out, "Connection", "Upgrade");
    else if (head->status >= 200 && (passage->is_last || http_value(head, "Connection")))
        http_write_field(out, "Connection", passage->is_last ? "close" : "keep-alive");
    buffer_append_text(out, "\r\n");
}

void reply_write(struct session *session, const struct http_head *head,
                 const struct passage *passage)
{
    struct buffer *out = &session->inside.out;
    auto_buffer struct buffer text = {0};
    write_head(session, head, passage, session->has_secrets ? &text : out);
    out->failed |= text.failed;
    if (session->has_secrets)
        scrub_whole(&session->gateway->needles, text.data, text.length, out);
}
