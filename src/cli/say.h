/* holdfast's own voice: one line on stderr, escaped, since it may quote a sandbox or a file. */
#pragma once

#include "base/list.h"

void say(const char *format, ...) PRINTF_LIKE(1, 2);

void say_each(const struct strings *notices);
