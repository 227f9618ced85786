#include "unit.h"

#include "../fuzz/transcript.h"

#define GET "GET / HTTP/1.1\r\n"
#define POST "POST / HTTP/1.1\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define LAST_CHUNK "0\r\n\r\n"

enum {
    WAYS = 12
};

static struct transcript transcript_of(enum http_role role, const char *text, uint64_t way)
{
    return transcribe(role, (struct pieces){text, strlen(text), way});
}

/* `written` is NULL if the messages are written out as they came. */
static void assert_reads(enum http_role role, const char *text, const char *meaning,
                         const char *written)
{
    for (uint64_t way = 0; way < WAYS; way++) {
        auto_transcript struct transcript read = transcript_of(role, text, way);
        if (read.problem)
            fail_msg("%s: %s", text, read.problem);
        assert_string_equal(read.meaning.data, meaning);
        assert_string_equal(read.text.data, written ? written : text);
    }
}

/* What only ends too soon does not count as refused. */
static void assert_refused(enum http_role role, const char *text)
{
    for (uint64_t way = 0; way < WAYS; way++) {
        auto_transcript struct transcript read = transcript_of(role, text, way);
        if (read.count > 0 || !read.problem || strstr(read.problem, "cut short"))
            fail_msg("not refused: %s", text);
    }
}

TEST(requests_and_their_bodies)
{
    assert_reads(HTTP_READ_REQUEST,
                 GET "Host: a\r\n\r\n" POST "Content-Length: 3\r\n\r\nabc" GET "\r\n",
                 "[none 0][length 3][none 0]", NULL);
    assert_reads(HTTP_READ_REQUEST, POST "Content-Length: 0\r\n\r\n", "[length 0]", NULL);
    assert_reads(HTTP_READ_REQUEST, "\r\n" GET "\r\n", "[none 0]", GET "\r\n");
    assert_reads(HTTP_READ_REQUEST, "OPTIONS * HTTP/1.1\r\n\r\nGET http://a/?b HTTP/1.1\r\n\r\n",
                 "[none 0][none 0]", NULL);
}

TEST(chunks_lose_their_extensions_and_trailers)
{
    assert_reads(HTTP_READ_REQUEST,
                 POST CHUNKED "2;a=b\r\nab\r\n00A\r\n0123456789\r\n0\r\nHost: b\r\n\r\n" GET "\r\n",
                 "[chunks 12][none 0]", POST CHUNKED "c\r\nab0123456789\r\n" LAST_CHUNK GET "\r\n");
}

TEST(values_are_trimmed_and_may_be_empty)
{
    assert_reads(HTTP_READ_REQUEST, GET "A:\r\nB: \t\r\nC:\t c\t\xff \t\r\nD:d\r\nE:\r\n\r\n",
                 "[none 0]", GET "A: \r\nB: \r\nC: c\t\xff\r\nD: d\r\nE: \r\n\r\n");
}

TEST(whether_the_connection_goes_on)
{
    static const char *const cases[][2] = {
        {GET "Connection: a, Close\r\n\r\n", "[none 0 last]"},
        {"GET / HTTP/1.0\r\n\r\n", "[none 0 last]"},
        {"GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", "[none 0]"},
        {GET "Connection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n\r\n", "[none 0 upgrade]"},
        {GET "Upgrade: websocket\r\n\r\n", "[none 0]"},
        {POST "Connection: upgrade\r\nUpgrade: h2c\r\n" CHUNKED "1\r\na\r\n" LAST_CHUNK,
         "[chunks 1 upgrade]"},
        {POST "Connection: close\r\n" CHUNKED LAST_CHUNK, "[chunks 0 last]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_reads(HTTP_READ_REQUEST, cases[i][0], cases[i][1], NULL);
}

TEST(replies_and_their_bodies)
{
    assert_reads(HTTP_READ_REPLY, "HTTP/1.1 100 Continue\r\n\r\n" OK "\r\n" OK,
                 "[none 0][close 17 last]", NULL);
    assert_reads(HTTP_READ_REPLY,
                 "HTTP/1.1 304 A\r\nContent-Length: 5\r\n\r\nHTTP/1.1 204 B\r\n" CHUNKED,
                 "[none 0][none 0]", NULL);
    assert_reads(HTTP_READ_REPLY, "HTTP/1.1 200\r\n" CHUNKED LAST_CHUNK, "[chunks 0]",
                 "HTTP/1.1 200 \r\n" CHUNKED LAST_CHUNK);
    assert_reads(HTTP_READ_REPLY_TO_HEAD, OK "Content-Length: 5\r\n\r\n" OK CHUNKED OK "\r\n",
                 "[none 0][none 0][none 0]", NULL);
}

TEST(what_two_parsers_could_read_differently_is_refused)
{
    static const char *const rests[] = {
        "Content-Length: 5\r\n" CHUNKED LAST_CHUNK,
        "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n" LAST_CHUNK,
        "Content-Length: 1\r\nContent-Length: 1\r\n\r\na",
        "Content-Length: 1, 1\r\n\r\na",
        "Content-Length: +1\r\n\r\na",
        "Content-Length: 0x1\r\n\r\na",
        "Content-Length: 1 0\r\n\r\n0123456789",
        "Content-Length:\r\n\r\n",
        "Content-Length: 18446744073709551617\r\n\r\na",
        "Content-Length : 1\r\n\r\na",
        "Transfer-Encoding : chunked\r\n\r\n" LAST_CHUNK,
        "Transfer-Encoding:\r\n\r\n",
        "Transfer-Encoding: identity\r\n\r\n",
        "Transfer-Encoding: gzip, chunked\r\n\r\n" LAST_CHUNK,
        "Transfer-Encoding: chunkedx\r\n\r\n" LAST_CHUNK,
        "Transfer-Encoding: chunked\r\n" CHUNKED LAST_CHUNK,
        "Transfer-Encoding:\r\n chunked\r\n\r\n" LAST_CHUNK,
        "A: b\r\n\tc\r\n\r\n",
        " A: b\r\n\r\n",
        "A: b\nC: d\r\n\r\n",
        "A: b\rC: d\r\n\r\n",
        "A: b\r\n\n",
        "A: \1\r\n\r\n",
        "A: \x7f\r\n\r\n",
        "A B: c\r\n\r\n",
        ": a\r\n\r\n",
        "A\r\n\r\n",
        CHUNKED "1\na\r\n" LAST_CHUNK,
        CHUNKED "1\r\nab\r\n" LAST_CHUNK,
        CHUNKED "0x1\r\na\r\n" LAST_CHUNK,
        CHUNKED "-1\r\na\r\n" LAST_CHUNK,
        CHUNKED "\r\n\r\n",
        CHUNKED "10000000000000001\r\na\r\n" LAST_CHUNK,
    };
    for (size_t i = 0; i < 2 * COUNT_OF(rests); i++) {
        auto_buffer struct buffer text = {0};
        buffer_printf(&text, "%s%s", i % 2 ? OK : POST, rests[i / 2]);
        assert_refused(i % 2 ? HTTP_READ_REPLY : HTTP_READ_REQUEST, text.data);
    }
}

TEST(only_http_1_is_read)
{
    assert_refused(HTTP_READ_REQUEST, "GET /\r\n\r\n");
    assert_refused(HTTP_READ_REQUEST, "GET / HTTP/2.0\r\n\r\n");
    assert_refused(HTTP_READ_REQUEST, "GET / HTTP/1.1\n\n");
    assert_refused(HTTP_READ_REQUEST, "GET /a b HTTP/1.1\r\n\r\n");
    assert_refused(HTTP_READ_REQUEST, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
    assert_refused(HTTP_READ_REQUEST, "POST / HTTP/1.0\r\n" CHUNKED LAST_CHUNK);
    assert_refused(HTTP_READ_REPLY, "HTTP/1.1 099 A\r\n\r\n");
    assert_refused(HTTP_READ_REPLY, "HTTP/1.1 2000 A\r\n\r\n");
    assert_refused(HTTP_READ_REPLY, GET "\r\n");
}

TEST(no_part_of_a_message_passes_for_the_whole)
{
    static const char *const texts[] = {POST "Content-Length: 2\r\n\r\nab",
                                        POST CHUNKED "2\r\nab\r\n0\r\nA: b\r\n\r\n"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        for (size_t length = 1; length < strlen(texts[i]); length++) {
            auto_transcript struct transcript read =
                transcribe(HTTP_READ_REQUEST, (struct pieces){texts[i], length, length % 3});
            assert_int_equal(read.count, 0);
            assert_contains(read.problem, "cut short");
        }
}

static const char *problem_when_padded(const char *before, size_t size, const char *after,
                                       uint64_t way)
{
    auto_buffer struct buffer text = {0};
    buffer_printf(&text, "%s%0*d%s", before, (int)(size - strlen(before) - strlen(after)), 0,
                  after);
    auto_transcript struct transcript read = transcript_of(HTTP_READ_REQUEST, text.data, way);
    return read.problem ? read.problem : "none";
}

TEST(limits)
{
    const size_t most = HTTP_HEAD_BYTES_MAX;
    for (uint64_t way = 0; way < 3; way++) {
        assert_string_equal(problem_when_padded(GET "A: ", most, "\r\n\r\n", way), "none");
        assert_contains(problem_when_padded(GET "A: ", most + 1, "\r\n\r\n", way), "64 KiB");
        assert_contains(problem_when_padded("GET /", most + 1, "", way), "64 KiB");
        assert_contains(problem_when_padded(POST CHUNKED "1;", 2 * most, "", way), "64 KiB");
        assert_contains(problem_when_padded(POST CHUNKED "0\r\nA: ", 2 * most, "", way), "64 KiB");
    }
}

TEST(fields_are_found_in_any_case)
{
    static const char fields[] = "A\0\0b\0one\0B\0two";
    struct http_head head = {0};
    assert_null(http_value(&head, "A"));
    buffer_append(&head.fields, fields, sizeof fields);
    assert_string_equal(http_value(&head, "a"), "");
    assert_string_equal(http_value(&head, "B"), "one");
    assert_null(http_value(&head, "one"));
    assert_int_equal(http_count(&head, "b"), 2);
    http_head_free(&head);
}

TEST(any_method_in_capitals_and_any_target)
{
    assert_reads(HTTP_READ_REQUEST, "VERSION-CONTROL /\xc3\xa4|{} HTTP/1.1\r\n\r\n", "[none 0]",
                 NULL);
    assert_refused(HTTP_READ_REQUEST, "get / HTTP/1.1\r\n\r\n");
    assert_refused(HTTP_READ_REQUEST, " GET / HTTP/1.1\r\n\r\n");
    assert_refused(HTTP_READ_REQUEST, "GET  HTTP/1.1\r\n\r\n");
    assert_refused(HTTP_READ_REQUEST, "GET /a\tb HTTP/1.1\r\n\r\n");
    assert_refused(HTTP_READ_REQUEST, "GET / RTSP/1.0\r\n\r\n");
    assert_refused(HTTP_READ_REQUEST, "A-METHOD-THAT-IS-TOO-LONG / HTTP/1.1\r\n\r\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_and_their_bodies),
        cmocka_unit_test(chunks_lose_their_extensions_and_trailers),
        cmocka_unit_test(values_are_trimmed_and_may_be_empty),
        cmocka_unit_test(whether_the_connection_goes_on),
        cmocka_unit_test(replies_and_their_bodies),
        cmocka_unit_test(what_two_parsers_could_read_differently_is_refused),
        cmocka_unit_test(only_http_1_is_read),
        cmocka_unit_test(no_part_of_a_message_passes_for_the_whole),
        cmocka_unit_test(limits),
        cmocka_unit_test(fields_are_found_in_any_case),
        cmocka_unit_test(any_method_in_capitals_and_any_target),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
