/* The input is a path. Cleaned, it is clean, and it splits and joins without loss. */
#include "fuzz.h"

#include "base/path.h"

static bool is_clean(const char *path)
{
    auto_buffer struct buffer closed = {0};
    buffer_printf(&closed, "%s/", path);
    const char *text = buffer_text(&closed);
    return strcmp(path, "/") == 0 ||
           (path[0] == '/' && !strstr(text, "//") && !strstr(text, "/./") && !strstr(text, "/../"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *path = input_text(data, size);
    char clean[PATH_MAX];
    char parent[PATH_MAX];
    char joined[PATH_MAX];
    if (path_clean(clean, "/home/ada", path) < 0) {
        assert(strlen("/home/ada/") + strlen(path) >= PATH_MAX);
        return 0;
    }
    assert(is_clean(clean));
    int status = path_clean(parent, "/elsewhere", clean);
    assert(status == 0 && strcmp(parent, clean) == 0);

    path_drop_last(parent);
    assert(is_clean(parent) && path_below(clean, parent) == path_last(clean));
    status = path_join(joined, parent, path_last(clean));
    assert(status == 0 && strcmp(joined, clean) == 0);
    return 0;
}
