/* The input is tried as a whole line, and as a process's name, which must change no field. */
#include "fuzz.h"

#include "jail/procstat.h"

static struct procstat parse_with_name(const char *name)
{
    auto_buffer struct buffer line = {0};
    buffer_printf(&line, "1 (%s) S%s", name,
                  " 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30"
                  " 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52\n");
    struct procstat stat;
    int status = procstat_parse(buffer_text(&line), &stat);
    assert(status == 0);
    return stat;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = input_text(data, size);
    struct procstat stat;
    int status = procstat_parse(text, &stat);
    assert(status == 0 || status == -EINVAL);

    struct procstat plain = parse_with_name("sh");
    stat = parse_with_name(text);
    size_t numbers_at = offsetof(struct procstat, parent);
    assert(stat.is_stopped == plain.is_stopped);
    assert(memcmp((char *)&stat + numbers_at, (char *)&plain + numbers_at,
                  sizeof stat - numbers_at) == 0);
    return 0;
}
