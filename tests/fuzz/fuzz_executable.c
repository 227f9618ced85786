/* The input is the start of a program. What is found must be text that the input holds. */
#include "fuzz.h"

#include "host/executable.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct interpreter_of found;
    memset(&found, 0xff, sizeof found);
    executable_parse(&found, (const char *)data, size);
    size_t length = strnlen(found.path, sizeof found.path);
    assert(length < sizeof found.path);
    assert((found.kind == INTERPRETER_NONE) == (length == 0));
    assert(length == 0 || memmem(data, size, found.path, length));
    if (found.kind == INTERPRETER_SCRIPT)
        assert(memcmp(data, "#!", 2) == 0 && !strpbrk(found.path, " \t\n"));
    if (found.kind == INTERPRETER_LOADER)
        assert(memcmp(data, "\177ELF", 4) == 0);
    return 0;
}
