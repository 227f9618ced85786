/* The HTTP methods that a rule can name, and lists of them such as "GET,HEAD". */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends the list's one spelling: in upper case, in a fixed order, each method once. */
int methods_parse(struct buffer *out, const char *text, size_t length, struct error *error);

bool methods_include(const char *methods, const char *method, bool ignore_case);

/* In upper case only, since a request's method is case-sensitive. */
bool method_is_known(const char *method);
