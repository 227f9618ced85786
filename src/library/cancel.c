#include "library/cancel.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "library/call.h"
#include "library/descriptors.h"

struct hf_cancel {
    int event;
};

static int cancel_new(hf_cancel **cancel, struct error *error)
{
    auto_close int event = descriptor_lift(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (event < 0)
        return fail(error, -event, "cannot make an eventfd");
    *cancel = malloc(sizeof **cancel);
    if (!*cancel)
        return out_of_memory(error);
    (*cancel)->event = move_fd(&event);
    return 0;
}

int hf_cancel_new(hf_cancel **cancel, hf_error *error)
{
    auto_call struct call call = call_begin(NULL, error);
    *cancel = NULL;
    return call_end(&call, cancel_new(cancel, &call.error));
}

void hf_cancel_request(hf_cancel *cancel)
{
    int saved = errno; /* for a signal handler's sake */
    if (cancel)
        eventfd_write(cancel->event, 1);
    errno = saved;
}

void hf_cancel_free(hf_cancel *cancel)
{
    if (cancel)
        close_fd(&cancel->event);
    free(cancel);
}

int cancel_fd(const hf_cancel *cancel)
{
    return cancel ? cancel->event : -1;
}

bool cancel_is_requested(const hf_cancel *cancel)
{
    struct pollfd event = {.fd = cancel_fd(cancel), .events = POLLIN};
    return cancel && TEMP_FAILURE_RETRY(poll(&event, 1, 0)) > 0;
}
