#include "sandbox/ending.h"

#include "jail/refusals.h"
#include "sandbox/trace.h"

static void note_uncovered(struct ending *ending, struct result *result, const struct mount *mount)
{
    if (mount->is_mask)
        ending->uncovered = mount->inside;
    else
        strings_addf(
            &result->notices,
            "%s was replaced outside the sandbox, and the command could write it from then "
            "on. Read it before anything runs it.",
            mount->inside);
}

void ending_note(struct ending *ending, struct result *result, const struct view *view,
                 const struct message *message)
{
    const struct plan *plan = &view->plan;
    switch (message->kind) {
    case MESSAGE_EXITED:
        ending->exited = true;
        ending->wait_status = message->value;
        break;
    case MESSAGE_FAILED:
        ending->obstacle = MESSAGE_NOT_STARTED;
        ending->obstacle_code = message->error.code;
        break;
    case MESSAGE_NOT_EXECUTED:
    case MESSAGE_NOT_CONFINED:
    case MESSAGE_NOT_STARTED:
    case MESSAGE_NO_FOLDER:
        ending->obstacle = message->kind;
        ending->obstacle_code = message->value;
        break;
    case MESSAGE_UNCOVERED:
        if ((size_t)message->value < plan->count)
            note_uncovered(ending, result, plan->mounts[message->value]);
        break;
    case MESSAGE_REFUSED_CALL:
        if (refused_call_name(message->value))
            result_add_denial(result, (struct denial){"syscall", refused_call_name(message->value),
                                                      NULL, 1, NULL});
        break;
    case MESSAGE_OBSERVED:
        trace_note(result, view, message);
        break;
    default:
        break;
    }
}
