#include "http/reader.h"

#include <ctype.h>
#include <string.h>

#include "base/clock.h"

static enum http_progress reject(struct http_reader *reader, const char *problem)
{
    reader->problem = problem;
    return HTTP_BAD;
}

static int take_first(llhttp_t *parser, const char *bytes, size_t length)
{
    struct http_reader *reader = parser->data;
    buffer_append(&reader->head.first, bytes, length);
    return 0;
}

static void end_value(struct http_reader *reader)
{
    struct buffer *fields = &reader->head.fields;
    if (!reader->in_value || fields->failed)
        return;
    while (fields->data[fields->length - 1] == ' ' || fields->data[fields->length - 1] == '\t')
        buffer_truncate(fields, fields->length - 1);
    buffer_append(fields, "", 1);
    reader->in_value = false;
}

static int take_value(llhttp_t *parser, const char *bytes, size_t length)
{
    struct http_reader *reader = parser->data;
    if (!reader->has_head)
        buffer_append(&reader->head.fields, bytes, length);
    return 0;
}

static int take_name(llhttp_t *parser, const char *bytes, size_t length)
{
    end_value(parser->data);
    return take_value(parser, bytes, length);
}

static int end_name(llhttp_t *parser)
{
    struct http_reader *reader = parser->data;
    reader->in_value = !reader->has_head;
    return take_value(parser, "", 1);
}

static int end_head(llhttp_t *parser)
{
    end_value(parser->data);
    return HPE_PAUSED;
}

static int take_body(llhttp_t *parser, const char *bytes, size_t length)
{
    struct http_reader *reader = parser->data;
    buffer_append(reader->body, bytes, length);
    return 0;
}

static int end_message(llhttp_t *parser)
{
    (void)parser;
    return HPE_PAUSED;
}

void http_reader_start(struct http_reader *reader, enum http_role role)
{
    static const llhttp_settings_t settings = {
        .on_status = take_first,
        .on_header_field = take_name,
        .on_header_field_complete = end_name,
        .on_header_value = take_value,
        .on_headers_complete = end_head,
        .on_body = take_body,
        .on_message_complete = end_message,
    };
    http_reader_free(reader);
    reader->role = role;
    llhttp_init(&reader->parser, role == HTTP_READ_REQUEST ? HTTP_REQUEST : HTTP_RESPONSE,
                &settings);
    reader->parser.data = reader;
}

/* Runs llhttp until it pauses or wants more. */
static enum http_progress parse(struct http_reader *reader, const char *bytes, size_t *length)
{
    llhttp_errno_t outcome = llhttp_execute(&reader->parser, bytes, *length);
    if (outcome == HPE_OK)
        return HTTP_MORE;
    if (outcome != HPE_PAUSED)
        return reject(reader, llhttp_get_error_reason(&reader->parser));
    *length = (size_t)(llhttp_get_error_pos(&reader->parser) - bytes);
    llhttp_resume(&reader->parser);
    return HTTP_DONE;
}

/* What llhttp lets through differs from version to version, so these do not rest on it. */
static const char *check_lines(struct http_reader *reader, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; reader->last_byte = bytes[i++]) {
        unsigned char byte = (unsigned char)bytes[i];
        if ((byte == '\n') != (reader->last_byte == '\r'))
            return "A line does not end with CR LF";
        if (reader->last_byte == '\n' && (byte == ' ' || byte == '\t'))
            return "A header is folded";
        if ((byte < ' ' && byte != '\t' && byte != '\r' && byte != '\n') || byte == 0x7f)
            return "A control character is in the head";
    }
    return NULL;
}

static const char *check_names(const struct http_head *head)
{
    for (struct http_field field = {0}; http_next_field(head, &field);)
        if (!field.name[0] || strpbrk(field.name, " \t"))
            return "A header's name is not a token";
    return NULL;
}

static const char *find_framing(struct http_reader *reader)
{
    struct http_head *head = &reader->head;
    const char *coding = http_value(head, "Transfer-Encoding");
    size_t lengths = http_count(head, "Content-Length");
    if (lengths + http_count(head, "Transfer-Encoding") > 1)
        return "The body's length is given twice";
    if (coding && (strcasecmp(coding, "chunked") != 0 || !(reader->parser.flags & F_CHUNKED) ||
                   head->minor_version == 0))
        return "The only transfer coding that can be read is HTTP/1.1's chunked";
    bool is_reply = reader->role != HTTP_READ_REQUEST;
    if (reader->role == HTTP_READ_REPLY_TO_HEAD ||
        (is_reply && (head->status < 200 || head->status == 204 || head->status == 304)))
        head->framing = HTTP_NO_BODY;
    else if (coding || lengths)
        head->framing = coding ? HTTP_CHUNKED : HTTP_BY_LENGTH;
    else
        head->framing = is_reply ? HTTP_UNTIL_CLOSE : HTTP_NO_BODY;
    reader->left = head->length =
        head->framing == HTTP_BY_LENGTH ? reader->parser.content_length : 0;
    return NULL;
}

static const char *finish_head(struct http_reader *reader)
{
    struct http_head *head = &reader->head;
    llhttp_t *parser = &reader->parser;
    if (head->first.failed || head->fields.failed)
        return "Out of memory";
    if (parser->http_major != 1 || parser->http_minor > 1)
        return "The version is not HTTP/1.0 or HTTP/1.1";
    if (reader->role == HTTP_READ_REQUEST)
        head->method = reader->method;
    else if ((head->status = parser->status_code) < 100)
        return "The status is below 100";
    head->minor_version = parser->http_minor;
    head->upgrades = parser->upgrade;
    const char *problem = check_names(head);
    problem = problem ? problem : find_framing(reader);
    head->keeps_alive = head->framing != HTTP_UNTIL_CLOSE &&
                        !(parser->flags & F_CONNECTION_CLOSE) &&
                        (head->minor_version > 0 || (parser->flags & F_CONNECTION_KEEP_ALIVE));
    reader->has_head = true;
    reader->overhead = 0;
    return problem;
}

/*
 * llhttp knows a fixed list of methods and only ASCII targets, and real clients send others. So
 * those two words are read here, and llhttp is given a pair that it accepts.
 */
static enum http_progress read_word_byte(struct http_reader *reader, unsigned char byte)
{
    static const char harmless[] = "PUT / ";
    size_t length = strlen(reader->method);
    if (byte == ' ' && (reader->words_read ? reader->head.first.length : length) > 0)
        return ++reader->words_read < 2 ? HTTP_MORE
                                        : parse(reader, harmless, &(size_t){sizeof harmless - 1});
    if (reader->words_read > 0) {
        buffer_append(&reader->head.first, &byte, 1);
        return byte > ' ' ? HTTP_MORE : reject(reader, "The request line has no version");
    }
    if (length == 0 && (byte == '\r' || byte == '\n'))
        return HTTP_MORE;
    if (length == sizeof reader->method - 1 || !(isupper(byte) || byte == '-' || byte == '_'))
        return reject(reader, "The method is not a word in capitals");
    reader->method[length] = (char)byte;
    return HTTP_MORE;
}

static enum http_progress parse_head(struct http_reader *reader, const char *bytes, size_t *length)
{
    size_t taken = 0;
    while (reader->role == HTTP_READ_REQUEST && reader->words_read < 2 && taken < *length)
        if (read_word_byte(reader, (unsigned char)bytes[taken++]) == HTTP_BAD)
            return HTTP_BAD;
    size_t rest = *length - taken;
    enum http_progress progress = rest ? parse(reader, bytes + taken, &rest) : HTTP_MORE;
    *length = taken + rest;
    return progress;
}

bool http_reader_has_begun(const struct http_reader *reader)
{
    return reader->method[0];
}

enum http_progress http_read_head(struct http_reader *reader, struct buffer *in)
{
    size_t length = smaller(in->length, HTTP_HEAD_BYTES_MAX - reader->overhead);
    enum http_progress progress = parse_head(reader, in->data, &length);
    if (progress == HTTP_BAD)
        return progress;
    const char *problem = check_lines(reader, in->data, length);
    buffer_drop_front(in, length);
    reader->overhead += length;
    if (!problem && progress == HTTP_DONE)
        problem = finish_head(reader);
    else if (!problem && reader->overhead == HTTP_HEAD_BYTES_MAX)
        problem = "The head has more than 64 KiB";
    return problem ? reject(reader, problem) : progress;
}

static enum http_progress read_chunks(struct http_reader *reader, struct buffer *in,
                                      struct buffer *out)
{
    size_t length = in->length;
    size_t before = out->length;
    reader->body = out;
    enum http_progress progress = length ? parse(reader, in->data, &length) : HTTP_MORE;
    buffer_drop_front(in, length);
    reader->overhead = out->length > before ? 0 : reader->overhead + length;
    if (reader->overhead > HTTP_HEAD_BYTES_MAX)
        return reject(reader, "A chunk extension or trailer has more than 64 KiB");
    return progress;
}

enum http_progress http_read_body(struct http_reader *reader, struct buffer *in, bool ended,
                                  struct buffer *out)
{
    enum http_progress progress;
    if (reader->head.framing == HTTP_CHUNKED) {
        progress = read_chunks(reader, in, out);
    } else {
        bool is_open_ended = reader->head.framing == HTTP_UNTIL_CLOSE;
        size_t length = is_open_ended ? in->length : smaller(in->length, reader->left);
        buffer_append(out, in->data, length);
        buffer_drop_front(in, length);
        reader->left -= is_open_ended ? 0 : length;
        progress = (is_open_ended ? ended : reader->left == 0) ? HTTP_DONE : HTTP_MORE;
    }
    if (out->failed)
        return reject(reader, "Out of memory");
    return progress == HTTP_MORE && ended ? reject(reader, "The body is cut short") : progress;
}

void http_reader_free(struct http_reader *reader)
{
    http_head_free(&reader->head);
    *reader = (struct http_reader){0};
}
