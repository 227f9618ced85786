#include "unit.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include "base/buffer.h"
#include "jail/procstat.h"

/* Parses a line in which each field holds its own number in proc(5). */
static int parse_numbered(const char *name, int last_field, struct procstat *stat)
{
    auto_buffer struct buffer line = {0};
    buffer_printf(&line, "1 (%s) S", name);
    for (int field = 4; field <= last_field; field++)
        buffer_printf(&line, " %d", field);
    buffer_append_text(&line, "\n");
    return procstat_parse(line.data, stat);
}

TEST(no_name_shifts_the_fields)
{
    static const struct procstat expected = {
        .parent = 4,
        .own_ticks = 14 + 15,
        .reaped_ticks = 16 + 17,
        .threads = 20,
        .start_time = 22,
        .arguments_start = 48,
        .arguments_end = 49,
        .environment_end = 51,
    };
    static const char alphabet[] = "() \nS0";
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        char name[16] = {0};
        for (uint64_t left = random_below(&seed, sizeof name); left > 0; left--)
            name[left - 1] = alphabet[random_below(&seed, sizeof alphabet - 1)];
        struct procstat stat;
        assert_int_equal(parse_numbered(name, 52, &stat), 0);
        assert_false(stat.is_stopped);
        size_t numbers_at = offsetof(struct procstat, parent); /* past the padding */
        assert_memory_equal((char *)&stat + numbers_at, (const char *)&expected + numbers_at,
                            sizeof stat - numbers_at);
    }
}

TEST(a_short_line_is_refused)
{
    struct procstat stat;
    assert_int_equal(procstat_parse("", &stat), -EINVAL);
    assert_int_equal(procstat_parse("1 (cut", &stat), -EINVAL);
    assert_int_equal(procstat_parse("1 (cut)", &stat), -EINVAL);
    for (int last_field = 3; last_field < 51; last_field++)
        assert_int_equal(parse_numbered("a b c d", last_field, &stat), -EINVAL);
}

TEST(the_kernels_line_locates_our_arguments)
{
    struct procstat stat;
    assert_int_equal(prctl(PR_SET_NAME, ") R 1 (\n) 2 3"), 0);
    assert_int_equal(procstat_read(AT_FDCWD, "/proc/self/stat", &stat), 0);
    assert_int_equal(stat.threads, 1);
    assert_int_equal(stat.arguments_start, (uintptr_t)program_invocation_name);
    assert_int_equal(procstat_read(AT_FDCWD, "/proc/0/stat", &stat), -ENOENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_name_shifts_the_fields),
        cmocka_unit_test(a_short_line_is_refused),
        cmocka_unit_test(the_kernels_line_locates_our_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
