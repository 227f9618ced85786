/* A request to cancel is an eventfd that nobody reads, so that it stays readable for every call. */
#pragma once

#include <holdfast.h>

/* For poll. Without a handle it is -1, which poll passes over. */
int cancel_fd(const hf_cancel *cancel);

bool cancel_is_requested(const hf_cancel *cancel);
