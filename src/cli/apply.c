/* `holdfast apply`. */
#include "review/apply.h"

#include "audit/append.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/say.h"
#include "cli/sets.h"

enum {
    PATHS_NAMED_MAX = 100
};

enum fate {
    APPLIED,
    HELD,
    CONFLICTING,
    BLOCKED,
    FATE_COUNT,
    UNMENTIONED = FATE_COUNT
};

static bool waits_for_what_is_held(const struct review *review, size_t index)
{
    return review->assessments[index].standing == STANDING_BLOCKED &&
           review->manifest.changes[index].new_mode == 0;
}

static enum fate fate_of(const struct review *review, size_t index)
{
    const struct assessment *assessment = &review->assessments[index];
    if (assessment->selected && assessment->standing == STANDING_CONFLICT)
        return CONFLICTING;
    if (!assessment->asked_for || review->manifest.changes[index].implied ||
        waits_for_what_is_held(review, index))
        return UNMENTIONED;
    if (assessment->standing == STANDING_DONE)
        return APPLIED;
    if (!assessment->selected)
        return HELD;
    return assessment->standing == STANDING_BLOCKED ? BLOCKED : UNMENTIONED;
}

static size_t count_of(const struct review *review, enum fate fate)
{
    size_t count = 0;
    for (size_t i = 0; i < review->manifest.count; i++)
        count += fate_of(review, i) == fate;
    return count;
}

static void name_paths(const struct review *review, enum fate fate)
{
    size_t count = 0;
    for (size_t i = 0; i < review->manifest.count; i++) {
        char name[PATH_MAX];
        if (fate_of(review, i) != fate || count++ >= PATHS_NAMED_MAX)
            continue;
        review_name(review, &review->manifest.changes[i], PATH_MAX, name);
        say("  %s%s%s", name, fate == HELD ? ": " : "",
            fate == HELD ? hold_reason(review->assessments[i].hold) : "");
    }
    if (count > PATHS_NAMED_MAX)
        say("  and %zu more, which --json lists", count - PATHS_NAMED_MAX);
}

static bool conflicts_in_git(const struct review *review)
{
    for (size_t i = 0; i < review->manifest.count; i++)
        if (review->assessments[i].in_git && fate_of(review, i) == CONFLICTING)
            return true;
    return false;
}

static void tell_person(const struct review *review, bool went_ahead)
{
    size_t applied = count_of(review, APPLIED);
    if (went_ahead)
        say("Applied %zu change%s of %s to %s.", applied, plural(applied), review->entry->id,
            review->manifest.project);
    if (count_of(review, CONFLICTING) > 0) {
        say("%s changed outside the sandbox since the run began:",
            went_ahead ? "Not applied, as these have" : "Nothing was applied, as these have");
        name_paths(review, CONFLICTING);
        say("To replace them: --force%s. To apply only other paths: holdfast apply -- PATH...",
            conflicts_in_git(review) ? ", which would drop the commits that were made outside"
                                     : "");
    }
    if (went_ahead && count_of(review, BLOCKED) > 0) {
        say("Not applied, as something that must stay is in the way:");
        name_paths(review, BLOCKED);
    }
    if (went_ahead && count_of(review, HELD) > 0) {
        say("Held back:");
        name_paths(review, HELD);
        say("Read them with `holdfast diff %s`. Take them with `holdfast apply %s -- PATH...`, or "
            "drop them with `holdfast discard %s`.",
            review->entry->id, review->entry->id, review->entry->id);
    }
}

static json_t *list_of(const struct review *review, enum fate fate)
{
    json_t *list = json_array();
    for (size_t i = 0; i < review->manifest.count; i++)
        if (fate_of(review, i) == fate)
            list = json_appended(list, sets_describe_change(review, i));
    return list;
}

static int tell_program(const struct review *review, bool went_ahead, struct error *error)
{
    return print_json(json_pack("{s:s,s:o,s:o,s:o,s:o,s:o}", "id", review->entry->id, "project",
                                json_of_bytes(review->manifest.project), "applied",
                                went_ahead ? list_of(review, APPLIED) : json_array(), "held",
                                list_of(review, HELD), "conflicts", list_of(review, CONFLICTING),
                                "blocked", list_of(review, BLOCKED)),
                      error);
}

static int record(const struct review *review, const char *event, bool force, struct error *error)
{
    json_int_t released = 0;
    for (size_t i = 0; i < review->manifest.count; i++)
        released += review->assessments[i].selected && review->assessments[i].hold &&
                    !review->manifest.changes[i].implied;
    json_t *details = json_pack(
        "{s:o,s:b,s:I,s:I,s:I,s:I}", "folder", json_of_bytes(review->manifest.project), "force",
        force, "released", released, "done", (json_int_t)count_of(review, APPLIED), "held",
        (json_int_t)count_of(review, HELD), "conflicts", (json_int_t)count_of(review, CONFLICTING));
    return audit_record(review->state, event, review->entry->id, details, error);
}

static int carry_out(struct review *review, bool force, bool json, struct error *error)
{
    bool go_ahead = force || count_of(review, CONFLICTING) == 0;
    if (record(review, go_ahead ? "applying" : "apply_refused", force, error) < 0)
        return -error->code;
    if (go_ahead && review_apply(review, force, error) < 0) {
        say("%s. Nothing is lost: mend that, and finish with `holdfast apply %s`.", error->message,
            review->entry->id);
        return EXIT_FAILURE;
    }
    if (go_ahead &&
        (sets_settle(review, false, error) < 0 || record(review, "applied", force, error) < 0))
        say("%s", error->message);
    if (!json)
        tell_person(review, go_ahead);
    else if (tell_program(review, go_ahead, error) < 0)
        return -error->code;
    return count_of(review, CONFLICTING) + count_of(review, BLOCKED) > 0 ? EXIT_FAILURE : 0;
}

int command_apply(const struct invocation *invocation, struct error *error)
{
    bool json = flag_given(invocation, "--json");
    auto_catalog struct catalog catalog = {0};
    const struct catalog_entry *entry;
    if (sets_choose(invocation, &catalog, &entry, error) < 0)
        return -error->code;
    if (!entry && json)
        return print_json(json_pack("{s:n,s:n,s:[],s:[],s:[],s:[]}", "id", "project", "applied",
                                    "held", "conflicts", "blocked"),
                          error);
    if (!entry)
        return 0;
    struct review review;
    int status = sets_review(invocation, entry, true, &review, error);
    if (status == 0)
        status = carry_out(&review, flag_given(invocation, "--force"), json, error);
    review_close(&review);
    if (status >= 0)
        sets_mention_others(invocation, &catalog, entry);
    return status;
}
