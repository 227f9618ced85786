#include "unit.h"

#include "base/buffer.h"
#include "policy/document.h"
#include "policy/policy.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static void assert_refused(const char *bytes, size_t length, size_t line, const char *cause)
{
    struct document document = {0};
    struct error error;
    assert_int_equal(document_parse(&document, bytes, length, &error), -EINVAL);
    assert_contains(error.message, cause);
    assert_int_equal(document.error_line, line);
    document_free(&document);
}

/* The document is a mapping whose last member is a scalar. */
static void assert_ends_with(const char *bytes, size_t length, size_t line, const char *text)
{
    struct document document = {0};
    struct error error;
    if (document_parse(&document, bytes, length, &error) < 0)
        fail_msg("%s", error.message);
    const struct node *last = &document.root.children[document.root.count - 1];
    assert_string_equal(last->text, text);
    assert_int_equal(last->line, line);
    document_free(&document);
}

static void repeat(struct buffer *out, const char *text, size_t count)
{
    while (count-- > 0)
        buffer_append_text(out, text);
}

TEST(scalars_keep_their_spelling_and_line)
{
    assert_ends_with(BYTES("a: 1\n\nb: 1.10\n"), 3, "1.10");
    assert_ends_with(BYTES("# comment\r\na: NO\r\n"), 2, "NO");
    assert_ends_with(BYTES("{a: 1, 'b': 007}"), 1, "007");
    assert_ends_with(BYTES("{\"a\\\"\": [[], {\"x\": \"}\\\\\"}, null],\n\"b\":\n1.10}"), 2,
                     "1.10");
    assert_ends_with(BYTES("\r{\t\"a\": true,\r\"b\": \"\\u00e9\"}"), 3, "\xc3\xa9");
}

TEST(marked_encodings_are_read)
{
    assert_ends_with(BYTES("\xef\xbb\xbf{\"a\": 1}"), 1, "1");
    assert_ends_with(BYTES("\xff\xfek\0:\0 \0\xe9\0\x3d\xd8\x00\xde"), 1,
                     "\xc3\xa9\xf0\x9f\x98\x80");
    assert_ends_with(BYTES("\xfe\xff\0k\0:\0 \x20\xac"), 1, "\xe2\x82\xac");
}

TEST(broken_text_is_refused)
{
    assert_refused(BYTES("a: 1\nb: caf\xe9\n"), 2, "save it as UTF-8");
    assert_refused(BYTES("\xff\xfek\0:"), 1, "save it as UTF-8");
    assert_refused(BYTES("\xff\xfe\x3d\xd8k\0"), 1, "save it as UTF-8");
    assert_refused(BYTES("a: 1\n\0b: 2"), 2, "NUL");
    assert_refused(BYTES("a: \"x\\0y\""), 1, "NUL");
    assert_refused(BYTES("{\"a\": \"x\\u0000y\"}"), 1, "NUL");
    assert_refused(BYTES("{\"a\\u0000\": 1}"), 1, "NUL");
    assert_refused(BYTES("a: 1\nb: \x1b"), 2, "control");
}

TEST(bad_syntax_gives_its_line)
{
    assert_refused(BYTES("{\n\"a\": 1,\n}"), 3, "not valid JSON");
    assert_refused(BYTES("{\"a\": 1}\n{}"), 2, "not valid JSON");
    assert_refused(BYTES("a:\n\tb: 1\n"), 2, "not tabs");
    assert_refused(BYTES("a: [*.pem]"), 1, "quotes");
    assert_refused(BYTES("```json\n{}\n```"), 1, "remove the ``` lines");
    assert_refused(BYTES("// note\n{\"a\": 1}"), 2, "JSON has no comments");
    assert_refused(BYTES("a:\xc2\xa0x\nb: 2"), 2, "no-break space");
}

TEST(repeated_keys_are_refused)
{
    assert_refused(BYTES("a: 1\nb: 2\na: 3"), 3, "'a' is repeated");
    assert_refused(BYTES("{\"a\": 1,\n\"\\u0061\": 2}"), 2, "is repeated");
    assert_refused(
        BYTES("{\"a_name_of_more_than_20_bytes\": 1, \"a_name_of_more_than_20_bytes\": 2}"), 1,
        "'a_name_of_more_than_20_bytes' is repeated");
}

TEST(only_plain_yaml_is_read)
{
    assert_refused(BYTES("a: &x [1]"), 1, "anchors");
    assert_refused(BYTES("a: *x"), 1, "aliases");
    assert_refused(BYTES("a: !!str 1"), 1, "tags");
    assert_refused(BYTES("%TAG ! x\n---\na: 1"), 1, "tags");
    assert_refused(BYTES("a: 1\n---\nb: 2"), 2, "one YAML document");
    assert_refused(BYTES("[a]: 1"), 1, "a key must be a name");
    assert_refused(BYTES("a: 1\n# comment\xe2\x80\xa8hidden: 2"), 2, "U+2028");
}

TEST(depth_is_bounded)
{
    assert_ends_with(BYTES("{\"a\": [[[[[[[]]]]]]], \"b\": 1}"), 1, "1");
    assert_refused(BYTES("{\"a\": [[[[[[[[]]]]]]]]}"), 1, "at most 8 deep");
    static const char *const starts[] = {"a: ", "{\"a\": "};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        auto_buffer struct buffer text = {0};
        buffer_append_text(&text, starts[i]);
        repeat(&text, "[", 200000);
        assert_refused(text.data, text.length, 1, "at most 8 deep");
    }
}

TEST(entries_are_bounded)
{
    auto_buffer struct buffer text = {0};
    buffer_append_text(&text, "read:\n");
    repeat(&text, "- x\n", POLICY_MAX_ENTRIES + 1);
    assert_refused(text.data, text.length, POLICY_MAX_ENTRIES + 2, "'read' has more than 256");
}

TEST(size_is_bounded)
{
    auto_buffer struct buffer text = {0};
    buffer_append_text(&text, "a: 1");
    repeat(&text, "\n", POLICY_MAX_BYTES - text.length);
    assert_ends_with(text.data, text.length, 1, "1");
    buffer_append_text(&text, "\n");
    assert_refused(text.data, text.length, 0, "at most 256 KiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scalars_keep_their_spelling_and_line),
        cmocka_unit_test(marked_encodings_are_read),
        cmocka_unit_test(broken_text_is_refused),
        cmocka_unit_test(bad_syntax_gives_its_line),
        cmocka_unit_test(repeated_keys_are_refused),
        cmocka_unit_test(only_plain_yaml_is_read),
        cmocka_unit_test(depth_is_bounded),
        cmocka_unit_test(entries_are_bounded),
        cmocka_unit_test(size_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
