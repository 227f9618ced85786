/* What holdfast printed with --json, as text and as a tree. Neither changes once it is made. */
#pragma once

#include <holdfast.h>

#include "base/buffer.h"

/* Takes over the text if it succeeds. Gives -EBADMSG for anything but one whole JSON object. */
int result_parse(hf_result **result, struct buffer *text);
