/* Nothing here opens a socket: these addresses are only ever text. */
#include "unit.h"

#include <stdio.h>

#include "policy/network.h"

static struct address address_of(const char *text)
{
    struct address address;
    if (!address_parse(&address, text, strlen(text)))
        fail_msg("'%s' is no address", text);
    return address;
}

static enum address_class class_of(const char *text)
{
    struct address address = address_of(text);
    return address_classify(&address);
}

/* `words` are parted by spaces. */
static void assert_class(enum address_class class, const char *words)
{
    auto_free char *copy = strdup(words);
    for (char *rest = copy; rest;) {
        const char *word = strsep(&rest, " ");
        if (class_of(word) != class)
            fail_msg("%s has class %d, not %d", word, class_of(word), class);
    }
}

TEST(an_address_has_one_spelling)
{
    static const char *const cases[][2] = {
        {"192.0.2.1", "192.0.2.1"},
        {"::ffff:192.0.2.1", "192.0.2.1"},
        {"::FFFF:c000:201", "192.0.2.1"},
        {"2001:0DB8:0:0:0:0:0:1", "2001:db8::1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address address = address_of(cases[i][0]);
        assert_string_equal(address_spell(&address).text, cases[i][1]);
    }
}

TEST(other_spellings_are_no_address)
{
    static const char *const texts[] = {
        "",           "127.1",     "2130706433",      "0x7f.0.0.1", "0177.0.0.1",
        "127.0.0.01", "1.2.3.256", "1.2.3.4.",        " 1.2.3.4",   "[::1]",
        "fe80::1%lo", ":::",       "::ffff:1.2.3.04",
    };
    struct address address;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_false(address_parse(&address, texts[i], strlen(texts[i])));
    assert_false(address_parse(&address, "1.2.3.4\0x", 9));
}

TEST(unusable_and_guarded_addresses)
{
    assert_class(ADDRESS_UNUSABLE, "0.0.0.0 0.255.255.255 224.0.0.0 239.255.255.255 "
                                   "255.255.255.255 :: ff02::1 ::ffff:0.0.0.0");
    assert_class(ADDRESS_GUARDED, "169.254.0.0 169.254.169.254 169.254.255.255 fe80:: febf::1 "
                                  "100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 "
                                  "fd00:ec2::23 fd20:ce::254 fd00:c1::a9fe:a9fe fd00:42::42 "
                                  "fd00:a9fe:a9fe::1");
}

TEST(both_ends_of_each_private_block)
{
    assert_class(ADDRESS_PRIVATE,
                 "10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.0 127.255.255.255 "
                 "172.16.0.0 172.31.255.255 192.0.0.0 192.0.0.255 192.0.2.0 192.0.2.255 "
                 "192.88.99.0 192.88.99.255 192.168.0.0 192.168.255.255 198.18.0.0 198.19.255.255 "
                 "198.51.100.0 198.51.100.255 203.0.113.0 203.0.113.255 240.0.0.0 255.255.255.254");
    assert_class(ADDRESS_PRIVATE, "::1 100::1 1fff:ffff::1 2001:1::1 2001:1ff::1 2001:db8::1 "
                                  "3fff::1 3fff:fff::1 4000::1 5f00::1 fc00::1 fdff::1 fec0::1");
}

TEST(the_neighbours_of_those_blocks_are_public)
{
    assert_class(ADDRESS_PUBLIC,
                 "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 "
                 "128.0.0.0 168.63.129.17 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 "
                 "192.0.1.0 192.0.3.0 192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 "
                 "223.255.255.255 2000:: 2001:200:: 2001:db7::1 2001:db9:: 3fff:1000::");
}

TEST(a_carried_address_counts)
{
    assert_class(ADDRESS_GUARDED, "::ffff:169.254.169.254 ::169.254.169.254 ::ffff:0:a9fe:a9fe "
                                  "64:ff9b::a9fe:a9fe 64:ff9b:1::a9fe:a9fe 2002:a9fe:a9fe::1 "
                                  "2001:0:a9fe:a9fe::f4ff:fffe 2001:0:b00:1::5601:5601");
    assert_class(ADDRESS_PRIVATE, "64:ff9b::127.0.0.1 2002:a00:1::1 ::11.0.0.1 ::ffff:0:b00:1 "
                                  "64:ff9b:1::b00:1 2001:0:b00:1::f4ff:fffe");
    assert_class(ADDRESS_PUBLIC, "::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1::1");
    assert_class(ADDRESS_UNUSABLE, "64:ff9b:: 2002:e000:1::1");
}

TEST(no_carrier_makes_an_address_better)
{
    static const char *const prefixes[] = {
        "::", "::ffff:", "::ffff:0:", "64:ff9b::", "64:ff9b:1::"};
    for (uint64_t seed = 0, i = 0; i < 5000; i++) {
        uint32_t bits = (uint32_t)random_below(&seed, UINT32_MAX);
        struct address ipv4 = address_of_ipv4(&bits);
        char text[80];
        snprintf(text, sizeof text, "%s%s", prefixes[i % COUNT_OF(prefixes)],
                 address_spell(&ipv4).text);
        struct address carrier = address_of(text);
        assert_true(address_classify(&carrier) <= address_classify(&ipv4));
        assert_true(address_same(&carrier, &ipv4) || address_carries(&carrier, &ipv4));
    }
}

static bool holds(const char *range_text, const char *address_text)
{
    struct range range;
    struct error error;
    struct address address = address_of(address_text);
    assert_int_equal(range_parse(&range, range_text, &error), 0);
    return range_holds(&range, &address);
}

TEST(ranges_hold_their_own_family)
{
    assert_true(holds("10.0.0.0/9", "10.127.255.255"));
    assert_false(holds("10.0.0.0/9", "10.128.0.0"));
    assert_true(holds("10.0.0.1", "::ffff:10.0.0.1"));
    assert_false(holds("10.0.0.1", "10.0.0.0"));
    assert_true(holds("::ffff:10.0.0.0/104", "10.1.2.3"));
    assert_true(holds("::/0", "fd00::1"));
    assert_false(holds("::/0", "10.0.0.1"));
    assert_false(holds("0.0.0.0/0", "::1"));
}

TEST(bad_ranges_are_refused)
{
    static const char *const cases[][2] = {
        {"10.1.2.3/8", "write the range as 10.0.0.0/8"},
        {"fd00::1/8", "write the range as fd00::/8"},
        {"10.0.0.0/33", "0 to 32 bits"},
        {"::/129", "0 to 128 bits"},
        {"10.0.0.0/", "bits"},
        {"10.0.0.0/08", "bits"},
        {"10.0.0.0/4294967304", "bits"},
        {"example.com", "such as 10.0.0.0/8"},
        {"169.254.0.0/16", "--allow with the exact address"},
        {"100.100.100.200", "--allow with the exact address"},
        {"fe80::/64", "--allow with the exact address"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct ranges ranges = {0};
        struct error error;
        assert_int_equal(ranges_add(&ranges, cases[i][0], &error), -EINVAL);
        assert_contains(error.message, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_has_one_spelling),
        cmocka_unit_test(other_spellings_are_no_address),
        cmocka_unit_test(unusable_and_guarded_addresses),
        cmocka_unit_test(both_ends_of_each_private_block),
        cmocka_unit_test(the_neighbours_of_those_blocks_are_public),
        cmocka_unit_test(a_carried_address_counts),
        cmocka_unit_test(no_carrier_makes_an_address_better),
        cmocka_unit_test(ranges_hold_their_own_family),
        cmocka_unit_test(bad_ranges_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
