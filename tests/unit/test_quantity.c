#include "unit.h"

#include "policy/field.h"

static const struct quantity *quantity_of(const char *flag)
{
    return &field_by_flag(flag, NULL)->quantity;
}

TEST(amounts_are_read_in_their_units)
{
    static const struct {
        const char *flag, *text;
        uint64_t value;
    } cases[] = {
        {"memory", "256", 256 * MIB},
        {"memory", "256M", 256 * MIB},
        {"memory", "256 mb", 256 * MIB},
        {"memory", "1.5GiB", 1536 * MIB},
        {"memory", "2Gi", 2 * GIB},
        {"memory", "1e3", 1000 * MIB},
        {"memory", "010", 10 * MIB},
        {"memory", "none", UNLIMITED},
        {"storage", "64K", 64 * KIB},
        {"storage", "1024T", 1024 * TIB},
        {"max-output", "64", 64 * KIB},
        {"max-output", "100B", 100},
        {"max-output", "0", 0},
        {"timeout", "60", 60000},
        {"timeout", "0.001", 1},
        {"timeout", "1.001", 1001},
        {"timeout", "500ms", 500},
        {"timeout", "2m", 120000},
        {"cpu-time", "1h", 3600000},
        {"cpus", ".5", 500},
        {"cpus", "0.01", 10},
        {"processes", "20.0", 20},
        {"processes", "4194303", 4194303},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        uint64_t value;
        if (quantity_parse(quantity_of(cases[i].flag), cases[i].text, &value, &error) < 0)
            fail_msg("%s: %s", cases[i].text, error.message);
        assert_int_equal(value, cases[i].value);
    }
}

TEST(bad_amounts_are_refused_with_the_cause)
{
    static const struct {
        const char *flag, *text, *cause;
    } cases[] = {
        {"memory", "0", "zero"},
        {"memory", "-1", "negative"},
        {"max-output", "-0", "negative"},
        {"memory", "1,5G", "comma"},
        {"memory", "3M", "lowest value, 4 MiB"},
        {"storage", "63K", "lowest value, 64 KiB"},
        {"cpus", "0.009", "lowest value, 0.01"},
        {"timeout", "0.1ms", "lowest value, 1 ms"},
        {"memory", "18446744073709551616", "highest"},
        {"timeout", "1e999", "highest"},
        {"processes", "4194304", "highest value, 4194303"},
        {"processes", "1.5", "whole number"},
        {"cpus", "nan", "not a number"},
        {"cpus", "inf", "not a number"},
        {"cpus", "0x10", "not a number"},
        {"cpus", " 1", "not a number"},
        {"cpus", "", "not a number"},
        {"memory", "5s", "not a size"},
        {"memory", "5 ", "not a size"},
        {"timeout", "1m30s", "not a time"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        uint64_t value = 7;
        assert_int_equal(quantity_parse(quantity_of(cases[i].flag), cases[i].text, &value, &error),
                         -EINVAL);
        assert_contains(error.message, cases[i].cause);
        assert_int_equal(value, 7);
    }
}

TEST(highest_values_leave_room_for_arithmetic)
{
    for (const struct field *field = fields; field->kind; field++) {
        assert_true(field->quantity.most <= UINT64_C(1) << 50);
        if (field->quantity.dimension == DIMENSION_MILLISECONDS)
            assert_true(field->quantity.most < INT64_MAX / 1000000 / 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(amounts_are_read_in_their_units),
        cmocka_unit_test(bad_amounts_are_refused_with_the_cause),
        cmocka_unit_test(highest_values_leave_room_for_arithmetic),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
