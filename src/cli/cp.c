/* `holdfast cp`, and `holdfast ls` of a folder inside. */
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/sandboxes.h"
#include "cli/say.h"
#include "named/files.h"

enum {
    ENTRIES_LISTED_MAX = 100000
};

/* The path of NAME:PATH, or NULL for a host path. As for scp, one with a slash first is the host's.
 */
static const char *path_inside(const char *place)
{
    const char *colon = place + strcspn(place, ":/");
    return *colon == ':' && colon > place ? colon + 1 : NULL;
}

static int open_sandbox_of(const struct invocation *invocation, const char *place,
                           struct named *named, struct error *error)
{
    char name[NAME_BYTES_MAX + 2];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(place, ":"), place);
    return named_open(named, &invocation->state, name, error);
}

static int copy(struct named *named, struct transfer *transfer, bool goes_in, struct error *error)
{
    if (goes_in && strcmp(transfer->source, "-") == 0)
        return files_write_from(named, transfer->destination, STDIN_FILENO, &transfer->count,
                                error);
    if (!goes_in && strcmp(transfer->destination, "-") == 0)
        return files_read_to(named, transfer->source, STDOUT_FILENO, &transfer->count, error);
    return (goes_in ? files_copy_in : files_copy_out)(named, transfer, error);
}

int command_cp(const struct invocation *invocation, struct error *error)
{
    const char *from = path_inside(invocation->id);
    const char *to = path_inside(invocation->second);
    bool json = flag_given(invocation, "--json");
    if (!from == !to)
        return refuse(
            error,
            "exactly one side must be NAME:PATH. Write a host path that has a colon as ./PATH");
    if (json && strcmp(invocation->second, "-") == 0)
        return refuse(error, "--json and the file cannot both go to stdout");
    struct transfer transfer = {
        .caller = &invocation->caller,
        .source = from ? from : invocation->id,
        .destination = to ? to : invocation->second,
        .overwrite = flag_given(invocation, "--overwrite"),
    };
    auto_named struct named named;
    int status =
        open_sandbox_of(invocation, from ? invocation->id : invocation->second, &named, error);
    if (status == 0)
        status = copy(&named, &transfer, to, error);
    auto_strings struct strings notices = transfer.notices;
    if (status >= 0 && json &&
        print_json(json_pack("{s:I,s:I,s:o}", "files", (json_int_t)transfer.count.files, "bytes",
                             (json_int_t)(transfer.count.bytes & INT64_MAX), "notices",
                             json_of_sentences(&notices)),
                   error) < 0)
        return -error->code;
    if (!json || status > 0)
        say_each(&notices);
    return status > 0 ? EXIT_FAILURE : status;
}

int list_place(const struct invocation *invocation, struct error *error)
{
    const char *path = path_inside(invocation->id);
    auto_named struct named named;
    if (open_sandbox_of(invocation, invocation->id, &named, error) < 0)
        return -error->code;
    json_auto_t *listed = files_list(&named, path ? path : ".", ENTRIES_LISTED_MAX, error);
    if (!listed || flag_given(invocation, "--json"))
        return listed ? print_json(json_incref(listed), error) : -error->code;
    auto_buffer struct buffer text = {0};
    const json_t *entries = json_object_get(listed, "entries");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        text_append_escaped(&text, json_text(entry, "name"));
        buffer_append_text(&text, strcmp(json_text(entry, "type"), "folder") == 0 ? "/\n" : "\n");
    }
    if (json_is_true(json_object_get(listed, "truncated")))
        say("Only %d entries are listed.", ENTRIES_LISTED_MAX);
    return print_buffer(&text, error);
}
