/* The input is a parcel. Whatever it says, the folder around its destination stays as it was. */
#include "scratch.h"

#include "base/parcel.h"

enum {
    ROOM_BYTES = 1 << 18
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_close int around = scratch_renew("around");
    assert(create_file(around, "canary", "sings", 5, 0600) == 0 &&
           mkdirat(around, "to", 0700) == 0);
    auto_close int to = open_beneath(around, "to", LIST_FOLDER);
    auto_close int in = memory_file(&(struct buffer){.data = (char *)data, .length = size});
    struct unpacking unpacking = {.in = in, .folder = to, .room_bytes = ROOM_BYTES};
    parcel_unpack(&unpacking);
    assert(unpacking.room_bytes <= ROOM_BYTES && count_entries(around, "to") <= 1);
    assert(count_entries(around, "") == 2 && count_entries(scratch, "") == 1);

    auto_buffer struct buffer canary = {0};
    struct stat info;
    assert(read_file(around, "canary", &canary, 5) == 0 && holds_exactly(&canary, "sings", 5));
    assert(fstatat(around, "canary", &info, 0) == 0 && info.st_mode == (S_IFREG | 0600));
    assert(fstat(around, &info) == 0 && (info.st_mode & ACCESSPERMS) == 0700);
    return 0;
}
