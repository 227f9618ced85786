#include "unit.h"

#include "../fuzz/replies.h"
#include "base/json.h"
#include "interpreter/protocol.h"

#define RECORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void add_records(struct buffer *bytes, const char *const *records)
{
    for (; *records; records++) {
        buffer_append(bytes, "\0" TOKEN, 1 + TOKEN_LENGTH);
        buffer_append(bytes, *records, strlen(*records) + 1);
    }
}

static json_t *read_whole(const struct buffer *bytes, bool may_reject)
{
    return read_in_pieces((struct pieces){bytes->data, bytes->length, IN_ONE_PIECE}, may_reject);
}

/* Single quotes stand for double ones. */
static void assert_gives(const char *const *records, bool may_reject, const char *part)
{
    auto_buffer struct buffer bytes = {0};
    add_records(&bytes, records);
    json_auto_t *facts = read_whole(&bytes, may_reject);
    auto_free char *text = json_dumps(facts, JSON_COMPACT | JSON_ENSURE_ASCII);
    for (char *quote = text; (quote = strchr(quote, '"'));)
        *quote = '\'';
    assert_contains(text, part);
}

TEST(records_become_fields)
{
    assert_gives(RECORDS("g", "v1", "v\xff", "x0"), false, "'value':'\\uFFFD','error':null");
    assert_gives(RECORDS("nE", "em", "bt"), false, "{'name':'E','message':'m','traceback':'t'}");
    assert_gives(RECORDS("mimage/png", "dAA", "dBB"), false, "[{'mime':'image/png','data':'AA'}]");
    assert_gives(RECORDS("mno type", "dAA"), false, "'displays':[]");
    assert_gives(RECORDS("fshell 3 a b", "fodd 1 c", "fshell"), false,
                 "[{'kind':'shell','line':3,'detail':'a b'}]");
    assert_gives(RECORDS("x3", "v1", "x4"), false,
                 "'exit':3,'rejected':false,'cut':false,'value':null");
    assert_gives(RECORDS("v1"), false, "'exit':-1");
}

TEST(code_that_has_begun_cannot_speak_for_the_check)
{
    assert_gives(RECORDS("r"), true, "'rejected':true");
    assert_gives(RECORDS("r"), false, "'rejected':false");
    assert_gives(RECORDS("g", "v1", "r"), true, "'rejected':false");
    assert_gives(RECORDS("g", "fshell 1 a"), true, "'findings':[]");
}

TEST(any_split_gives_the_same_reply)
{
    auto_buffer struct buffer bytes = {0};
    buffer_append_text(&bytes, "fedcba9876543210x9");
    add_records(&bytes, RECORDS("ffile 1 a", "g", "mtext/plain", "dé", "", "v42", "nE", "x1"));
    json_auto_t *whole = read_whole(&bytes, true);
    assert_int_equal(json_integer_value(json_object_get(whole, "exit")), 1);
    for (uint64_t way = BYTE_BY_BYTE; way < 500; way++) {
        json_auto_t *split = read_in_pieces((struct pieces){bytes.data, bytes.length, way}, true);
        assert_true(json_equal(whole, split));
    }
}

TEST(lists_are_capped)
{
    auto_buffer struct buffer bytes = {0};
    for (int i = 0; i <= DISPLAYS_MAX + FINDINGS_MAX; i++)
        add_records(&bytes, RECORDS("ffile 1 a", "mtext/plain", "da"));
    json_auto_t *facts = read_whole(&bytes, false);
    assert_int_equal(json_array_size(json_object_get(facts, "displays")), DISPLAYS_MAX);
    assert_int_equal(json_array_size(json_object_get(facts, "findings")), FINDINGS_MAX);
    assert_true(json_is_true(json_object_get(facts, "cut")));
}

TEST(bytes_are_capped_and_the_end_is_still_heard)
{
    /* With its token, each takes just a quarter of the room. */
    static char data[REPLY_BYTES_MAX / 4 - TOKEN_LENGTH + 1];
    memset(data, TELL_VALUE, sizeof data - 1);
    auto_buffer struct buffer bytes = {0};
    add_records(&bytes, RECORDS(data, data, data, data, "vtoo late", "x255"));
    for (uint64_t way = IN_ONE_PIECE; way <= 2; way += 2) {
        json_auto_t *facts = read_in_pieces((struct pieces){bytes.data, bytes.length, way}, false);
        assert_int_equal(strlen(json_text(facts, "value")), sizeof data - 2);
        assert_true(json_is_true(json_object_get(facts, "cut")));
        assert_int_equal(json_integer_value(json_object_get(facts, "exit")), 255);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_become_fields),
        cmocka_unit_test(code_that_has_begun_cannot_speak_for_the_check),
        cmocka_unit_test(any_split_gives_the_same_reply),
        cmocka_unit_test(lists_are_capped),
        cmocka_unit_test(bytes_are_capped_and_the_end_is_still_heard),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
