/* Reads a run of HTTP messages, and writes each out again from its parsed fields. */
#pragma once

#include "http/reader.h"
#include "pieces.h"

struct transcript {
    struct buffer text;    /* of the whole messages, each with its body in one chunk */
    struct buffer meaning; /* what the reader concluded about each */
    size_t count;
    const char *problem; /* with what came after them, or NULL */
};

#define auto_transcript __attribute__((cleanup(transcript_free)))

static inline void transcript_free(struct transcript *transcript)
{
    buffer_free(&transcript->text);
    buffer_free(&transcript->meaning);
}

static inline void transcript_add(struct transcript *transcript, const struct http_head *head,
                                  const struct buffer *body)
{
    struct buffer *out = &transcript->text;
    const char *first = buffer_text(&head->first);
    if (head->method)
        buffer_printf(out, "%s %s HTTP/1.%d\r\n", head->method, first, head->minor_version);
    else
        buffer_printf(out, "HTTP/1.%d %d %s\r\n", head->minor_version, head->status, first);
    for (struct http_field field = {0}; http_next_field(head, &field);)
        http_write_field(out, field.name, field.value);
    buffer_append_text(out, "\r\n");
    http_write_body(out, head->framing, body->data, body->length);
    http_write_end(out, head->framing);
    buffer_printf(&transcript->meaning, "[%s %zu%s%s]",
                  (const char *[]){"none", "length", "chunks", "close"}[head->framing],
                  body->length, head->keeps_alive ? "" : " last", head->upgrades ? " upgrade" : "");
    transcript->count++;
}

/* `pieces` must be followed by the end of the connection. */
static inline const char *read_message(struct http_reader *reader, struct pieces *pieces,
                                       struct buffer *in, struct buffer *body)
{
    enum http_progress progress;
    while ((progress = http_read_head(reader, in)) == HTTP_MORE)
        if (!pieces_next(pieces, in))
            return "The head is cut short";
    if (progress == HTTP_DONE)
        while ((progress = http_read_body(reader, in, pieces->left == 0, body)) == HTTP_MORE)
            pieces_next(pieces, in);
    return progress == HTTP_DONE ? NULL : reader->problem;
}

static inline struct transcript transcribe(enum http_role role, struct pieces pieces)
{
    struct transcript transcript = {0};
    struct http_reader reader = {0};
    auto_buffer struct buffer in = {0};
    while (!transcript.problem && (pieces.left > 0 || in.length > 0)) {
        auto_buffer struct buffer body = {0};
        http_reader_start(&reader, role);
        transcript.problem = read_message(&reader, &pieces, &in, &body);
        if (!transcript.problem)
            transcript_add(&transcript, &reader.head, &body);
    }
    http_reader_free(&reader);
    return transcript;
}

static inline bool transcripts_agree(const struct transcript *left, const struct transcript *right)
{
    return same_content(&left->text, &right->text) && same_content(&left->meaning, &right->meaning);
}
