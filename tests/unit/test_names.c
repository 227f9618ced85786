#include "briefing.h"

#include <stdio.h>

#include "gateway/names.h"

static struct name_entry *enter(struct names *names, uint32_t number)
{
    struct host host = {0};
    snprintf(host.text, sizeof host.text, "n%u.test", number);
    return names_enter(names, &host);
}

static const char *name_at(const struct names *names, const char *text)
{
    struct address address;
    assert_true(address_parse(&address, text, strlen(text)));
    const struct name_entry *entry = names_at(names, &address);
    return entry ? entry->text : "";
}

TEST(each_name_keeps_its_own_address_until_there_are_no_more)
{
    struct names names = {0};
    for (uint32_t i = 0; i < NAMES_MAX; i++) {
        struct name_entry *entry = enter(&names, i);
        struct address address = name_address(entry);
        assert_true(names_own(&address) && names_at(&names, &address) == entry);
    }
    assert_null(enter(&names, NAMES_MAX));
    assert_ptr_equal(enter(&names, 7), names.entries[7]);
    assert_string_equal(name_host(names.entries[7]).text, "n7.test");
    names_free(&names);
}

TEST(listed_names_come_first_and_no_other_address_has_a_name)
{
    struct names names = {0};
    assert_int_equal(brief("ab.test\na*.c.test\nalocalhost:1\na127.0.0.1:2\nab.test:22\nde.test\n"
                           "hKEY@a.test\nsreal\ntfake\n"),
                     0);
    assert_int_equal(names_enter_listed(&names, &settings.network), 0);
    assert_string_equal(name_at(&names, "198.18.1.0"), "b.test");
    assert_string_equal(name_at(&names, "198.18.1.1"), "a.test");
    assert_string_equal(name_at(&names, "198.18.1.2"), "");
    assert_string_equal(name_at(&names, "198.18.0.255"), "");
    assert_string_equal(name_at(&names, "::198.18.1.0"), "");
    names_free(&names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_name_keeps_its_own_address_until_there_are_no_more),
        cmocka_unit_test(listed_names_come_first_and_no_other_address_has_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
