/* The input is what one side of a connection sends. It is read as requests and as replies. */
#include "fuzz.h"

#include "transcript.h"

static void require_clean(const char *text)
{
    for (; *text; text++)
        assert(*text == '\t' || ((unsigned char)*text >= ' ' && *text != 0x7f));
}

static void check_framing(const struct http_head *head)
{
    const char *length = http_value(head, "Content-Length");
    const char *coding = http_value(head, "Transfer-Encoding");
    assert(http_count(head, "Content-Length") + http_count(head, "Transfer-Encoding") <= 1);
    assert(!length || (length[0] && !length[strspn(length, "0123456789")]));
    assert(!coding || strcasecmp(coding, "chunked") == 0);
    if (head->framing == HTTP_BY_LENGTH)
        assert(length && head->length == strtoull(length, NULL, 10));
    else if (head->framing == HTTP_CHUNKED)
        assert(coding);
    else if (head->method || head->framing == HTTP_UNTIL_CLOSE)
        assert(!length && !coding);
}

static void check_first_head(enum http_role role, const char *bytes, size_t size)
{
    struct http_reader reader = {0};
    auto_buffer struct buffer in = {0};
    buffer_append(&in, bytes, size);
    http_reader_start(&reader, role);
    if (http_read_head(&reader, &in) == HTTP_DONE) {
        const struct http_head *head = &reader.head;
        assert(memcmp(bytes + size - in.length - 4, "\r\n\r\n", 4) == 0);
        require_clean(buffer_text(&head->first));
        assert(head->method ? head->first.length > 0 && !strpbrk(head->first.data, " \t")
                            : head->status >= 100 && head->status <= 999);
        for (struct http_field field = {0}; http_next_field(head, &field);) {
            assert(field.name[0] && !strpbrk(field.name, " \t:\"(),/;<=>?@[\\]{}"));
            require_clean(field.name);
            require_clean(field.value);
        }
        check_framing(head);
    }
    http_reader_free(&reader);
}

static void check(enum http_role role, const char *bytes, size_t size)
{
    auto_transcript struct transcript whole =
        transcribe(role, (struct pieces){bytes, size, IN_ONE_PIECE});
    for (uint64_t way = BYTE_BY_BYTE; way <= size + 2; way += size + 1) {
        auto_transcript struct transcript split =
            transcribe(role, (struct pieces){bytes, size, way});
        assert(transcripts_agree(&whole, &split) && !whole.problem == !split.problem);
    }
    auto_transcript struct transcript again = transcribe(
        role, (struct pieces){buffer_text(&whole.text), whole.text.length, IN_ONE_PIECE});
    assert(!again.problem && transcripts_agree(&whole, &again));
    check_first_head(role, bytes, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Writing a head out again adds spaces, which must not take it over the limit. */
    size = smaller(size, HTTP_HEAD_BYTES_MAX / 2);
    check(HTTP_READ_REQUEST, (const char *)data, size);
    check(size % 4 ? HTTP_READ_REPLY : HTTP_READ_REPLY_TO_HEAD, (const char *)data, size);
    return 0;
}
