/* `holdfast snapshot save`, `ls` and `rm`. */
#include "base/json.h"
#include "base/text.h"
#include "cli/say.h"
#include "cli/words.h"
#include "named/snapshot.h"

int command_snapshot_save(const struct invocation *invocation, struct error *error)
{
    auto_named struct named named;
    auto_snapshot struct snapshot snapshot = {0};
    if (named_open(&named, &invocation->state, invocation->id, error) < 0 ||
        snapshot_save(&snapshot, &named, invocation->second, error) < 0)
        return -error->code;
    return flag_given(invocation, "--json") ? print_json(snapshot_describe(&snapshot), error) : 0;
}

static int print_table(const json_t *snapshots, struct error *error)
{
    auto_buffer struct buffer text = {0};
    buffer_printf(&text, "%-20s  %-19s  %s\n", "NAME", "CREATED (UTC)", "CHANGES TO");
    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        const json_t *snapshot = json_array_get(snapshots, i);
        buffer_printf(&text, "%-20s  %-19.19s  ", json_text(snapshot, "name"),
                      json_text(snapshot, "created"));
        text_append_escaped(&text, json_text(snapshot, "folder"));
        buffer_append_text(&text, "\n");
    }
    return print_buffer(&text, error);
}

int command_snapshot_ls(const struct invocation *invocation, struct error *error)
{
    auto_strings struct strings names = {0};
    if (names_list(&invocation->state, SNAPSHOTS_FOLDER, &names, error) < 0)
        return -error->code;
    json_auto_t *list = json_array();
    for (size_t i = 0; i < names.count; i++) {
        auto_snapshot struct snapshot snapshot;
        int status = snapshot_open(&snapshot, &invocation->state, names.items[i], error);
        if (status == 0)
            list = json_appended(list, snapshot_describe(&snapshot));
        else if (status != -ENOENT)
            say("%s", error->message);
    }
    if (flag_given(invocation, "--json"))
        return print_json(json_pack("{s:O}", "snapshots", list), error);
    if (names.count == 0)
        say("There are no snapshots.");
    return json_array_size(list) > 0 ? print_table(list, error) : 0;
}

int command_snapshot_rm(const struct invocation *invocation, struct error *error)
{
    auto_snapshot struct snapshot snapshot;
    snapshot_open(&snapshot, &invocation->state, invocation->id,
                  error); /* A damaged one can go too. */
    if (snapshot_remove(&invocation->state, invocation->id, error) < 0)
        return -error->code;
    return flag_given(invocation, "--json") ? print_json(snapshot_describe(&snapshot), error) : 0;
}
