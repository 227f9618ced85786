/* The input is /proc/self/mountinfo. If it is accepted, each line gives one whole mount. */
#include "fuzz.h"

#include "host/mounts.h"

static size_t count_lines(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += *text == '\n' || !text[1];
    return count;
}

static bool lies_in(const struct buffer *text, const char *field)
{
    return field >= text->data && field + strlen(field) <= text->data + text->length;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct host_mounts mounts = {.text.data = input_text(data, size)};
    mounts.text.length = strlen(mounts.text.data);
    size_t lines = count_lines(mounts.text.data);
    int status = host_mounts_parse(&mounts);
    assert(status == 0 ? mounts.count == lines : status == -EINVAL);
    for (size_t i = 0; i < mounts.count; i++) {
        const struct host_mount *mount = &mounts.items[i];
        assert(lies_in(&mounts.text, mount->root) && lies_in(&mounts.text, mount->point));
        assert(lies_in(&mounts.text, mount->type) && lies_in(&mounts.text, mount->options));
    }
    host_mounts_below(&mounts, "/usr");
    host_mounts_free(&mounts);
    return 0;
}
