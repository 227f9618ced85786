/* The input is what an interpreter's driver sends. */
#include "fuzz.h"

#include "interpreter/protocol.h"
#include "replies.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    bool may_reject = size % 2;
    json_t *whole =
        read_in_pieces((struct pieces){(const char *)data, size, IN_ONE_PIECE}, may_reject);
    assert(whole && (may_reject || json_is_false(json_object_get(whole, "rejected"))));
    assert(json_array_size(json_object_get(whole, "displays")) <= DISPLAYS_MAX);
    assert(json_array_size(json_object_get(whole, "findings")) <= FINDINGS_MAX);
    const uint64_t ways[] = {BYTE_BY_BYTE, size + 2};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        json_t *split =
            read_in_pieces((struct pieces){(const char *)data, size, ways[i]}, may_reject);
        assert(json_equal(whole, split));
        json_decref(split);
    }
    json_decref(whole);
    return 0;
}
