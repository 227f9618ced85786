/* `holdfast create`, `grant`, `fork`, `stop` and `rm`. */
#include "cli/sandboxes.h"

#include "base/json.h"
#include "base/text.h"
#include "cli/say.h"
#include "named/grant.h"
#include "named/reach.h"
#include "named/stored_policy.h"
#include "policy/quantity.h"

int parse_owner(const char *text, struct owner *owner, struct error *error)
{
    *owner = (struct owner){0};
    if (!text)
        return 0;
    char *end;
    long pid = strtol(text, &end, 10);
    if (*end || pid <= 0 || pid > INT_MAX)
        return refuse(error, "--owner: '%.64s' is not the id of a process", text);
    return owner_identify(owner, (pid_t)pid, error);
}

int creation_of(const struct options *options, const struct caller *caller,
                struct strings *steering, struct creation *creation, struct error *error)
{
    static const struct quantity idle = {DIMENSION_MILLISECONDS, SECOND_MS, 100, 3650 * DAY_MS};
    *creation = (struct creation){
        .policy = &options->policy,
        .project = caller->folder,
        .steering = steering,
        .insist_on_workdir = options->insist_on_workdir,
        .snapshot = options->snapshot,
        .idle_ms = DEFAULT_IDLE_MS,
    };
    if (options->idle && quantity_parse(&idle, options->idle, &creation->idle_ms, error) < 0)
        return error_prefix(error, "--idle");
    int status = parse_owner(options->owner, &creation->owner, error);
    return status < 0 ? status : options_list_steering(options, steering, error);
}

static int report(const struct named *named, const struct strings *notices, bool json, bool quiet,
                  struct error *error)
{
    if (json)
        return print_json(named_describe(named, notices), error);
    if (!quiet)
        say_each(notices);
    return 0;
}

int command_create(const struct options *options, struct error *error)
{
    struct caller caller;
    auto_state struct state state;
    auto_named struct named named = NAMED_EMPTY;
    auto_strings struct strings steering = {0};
    auto_strings struct strings notices = {0};
    struct creation creation;
    if (open_state(&caller, &state, error) < 0 ||
        creation_of(options, &caller, &steering, &creation, error) < 0)
        return -error->code;
    creation.name = options->subject;
    int status = life_create(&named, &state, &creation, &notices, error);
    return status < 0 ? status : report(&named, &notices, options->json, options->quiet, error);
}

int command_grant(const struct options *options, struct error *error)
{
    if (!options->policy.named)
        return refuse(error, "nothing was granted. Try: holdfast grant %.64s --allow HOST",
                      options->subject);
    struct caller caller;
    auto_state struct state state;
    auto_named struct named named = NAMED_EMPTY;
    auto_strings struct strings notices = {0};
    __attribute__((cleanup(policy_free))) struct policy wider = {0};
    if (open_state(&caller, &state, error) < 0 ||
        named_open(&named, &state, options->subject, error) < 0 || named_lock(&named, error) < 0 ||
        stored_policy_copy(&wider, &named.policy, error) < 0 ||
        options_lay_over(options, &wider, error) < 0 ||
        grant_apply(&named, &wider, options->policy.named, &notices, error) < 0)
        return -error->code;
    return report(&named, &notices, options->json, options->quiet, error);
}

int command_fork(const struct invocation *invocation, struct error *error)
{
    auto_named struct named parent = NAMED_EMPTY;
    auto_named struct named named = NAMED_EMPTY;
    auto_strings struct strings notices = {0};
    struct owner owner;
    if (parse_owner(flag_given(invocation, "--owner"), &owner, error) < 0 ||
        named_open(&parent, &invocation->state, invocation->id, error) < 0 ||
        life_fork(&named, &parent, invocation->second, owner, &notices, error) < 0)
        return -error->code;
    return report(&named, &notices, flag_given(invocation, "--json"), false, error);
}

int command_stop(const struct invocation *invocation, struct error *error)
{
    auto_named struct named named;
    if (named_open(&named, &invocation->state, invocation->id, error) < 0 ||
        named_lock(&named, error) < 0 || reach_stop(&named, error) < 0)
        return -error->code;
    return report(&named, &(struct strings){0}, flag_given(invocation, "--json"), false, error);
}

int command_rm(const struct invocation *invocation, struct error *error)
{
    struct removal removal = {.force = flag_given(invocation, "--force")};
    auto_named struct named named;
    int status = named_open(&named, &invocation->state, invocation->id, error);
    if (status == 0 || (removal.force && named.folder >= 0))
        status = life_remove(&named, &removal, error);
    if (status == 0 && flag_given(invocation, "--json"))
        status = print_json(json_pack("{s:s,s:o,s:i,s:o}", "name", named.name, "id",
                                      json_of_bytes(named.id), "changes_kept", removal.changes_kept,
                                      "notices", json_of_sentences(&removal.notices)),
                            error);
    else if (status == 0)
        say_each(&removal.notices);
    strings_free(&removal.notices);
    return status;
}

json_t *list_sandboxes(const struct state *state, struct error *error)
{
    life_sweep(state);
    auto_strings struct strings names = {0};
    if (names_list(state, SANDBOXES_FOLDER, &names, error) < 0)
        return NULL;
    json_t *list = json_array();
    for (size_t i = 0; i < names.count; i++) {
        auto_named struct named named;
        int status = named_open(&named, state, names.items[i], error);
        if (status == 0)
            list = json_appended(list, named_describe(&named, NULL));
        else if (status != -ENOENT)
            say("%s", error->message);
    }
    if (!list)
        out_of_memory(error);
    return list;
}

int print_sandboxes(const json_t *sandboxes, bool more_follows, struct error *error)
{
    if (json_array_size(sandboxes) == 0)
        return 0;
    auto_buffer struct buffer text = {0};
    buffer_printf(&text, "%-20s  %-7s  %-19s  %s\n", "NAME", "STATE", "LAST USED (UTC)", "FOLDER");
    for (size_t i = 0; i < json_array_size(sandboxes); i++) {
        const json_t *sandbox = json_array_get(sandboxes, i);
        buffer_printf(&text, "%-20s  %-7s  %-19.19s  ", json_text(sandbox, "name"),
                      json_text(sandbox, "state"), json_text(sandbox, "used"));
        text_append_escaped(&text, json_text(sandbox, "folder"));
        buffer_append_text(&text, "\n");
    }
    buffer_append_text(&text, more_follows ? "\n" : "");
    return print_buffer(&text, error);
}
