/* The input is the path of a request, then perhaps a line end and a pattern. */
#include "fuzz.h"

#include "base/text.h"
#include "policy/url_path.h"

static struct error error;

static void require_no_dots(const char *text)
{
    assert(text[0] == '/' && !strstr(text, "/./") && !strstr(text, "/../"));
    assert(!ends_with(text, "/.") && !ends_with(text, "/.."));
}

static void require_spelt_safely(const char *reading)
{
    require_no_dots(reading);
    for (; *reading; reading++)
        assert(*reading > ' ' && *reading <= '~' && !strchr("'\\*?#", *reading));
}

static void require_reads_as(const struct buffer *text, bool is_pattern,
                             const struct url_path *expected)
{
    auto_url_path struct url_path path = {0};
    assert(url_path_parse(&path, text->data, text->length, is_pattern, &error) == 0);
    assert(holds_exactly(&path.sent, text->data, text->length));
    assert(strcmp(path.strict.data, expected->strict.data) == 0);
    assert(strcmp(path.loose.data, expected->loose.data) == 0);
}

static void check_path(const struct url_path *path)
{
    require_no_dots(path->sent.data);
    require_spelt_safely(path->strict.data);
    require_spelt_safely(path->loose.data);
    assert(!strstr(path->loose.data, "//") && !strchr(path->loose.data, ';'));
    /* What is sent on means what was judged, and a fix's pattern matches its request. */
    require_reads_as(&path->sent, false, path);
    if (path->strict.length <= URL_PATTERN_BYTES_MAX) {
        require_reads_as(&path->strict, true, path);
        assert(url_path_matches(path->strict.data, path->strict.data, false));
        assert(url_path_matches(path->loose.data, path->loose.data, false));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    const char *line_end = memchr(text, '\n', size);
    size_t length = line_end ? (size_t)(line_end - text) : size;
    auto_url_path struct url_path path = {0};
    auto_url_path struct url_path pattern = {0};
    if (url_path_parse(&path, text, length, false, &error) < 0)
        return 0;
    check_path(&path);
    if (!line_end || url_path_parse(&pattern, line_end + 1, size - length - 1, true, &error) < 0)
        return 0;
    /* As a deny rule, a pattern catches at least what it would allow. */
    if (url_path_matches(pattern.loose.data, path.loose.data, false))
        assert(url_path_resembles(pattern.loose.data, path.loose.data));
    return 0;
}
