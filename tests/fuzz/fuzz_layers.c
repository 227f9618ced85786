/*
 * The input is words such as "1fa/b": a layer (0 or 1), a kind and a path. Each path must look the
 * same in the merged layers as it would through an overlay of the two.
 */
#include "scratch.h"

#include <sys/xattr.h>

#include "workspace/layers.h"

enum {
    WORDS_MAX = 24
};

/* Two levels of four names, so that the layers often meet. */
static bool is_path(const char *path)
{
    size_t length = strlen(path);
    return (length == 1 || (length == 3 && path[1] == '/' && strchr("abcd", path[2]))) &&
           strchr("abcd", path[0]);
}

/* A kind that this kernel or file system cannot make is just missing. Sizes tell files apart. */
static void make_entry(int layer, char kind, const char *path, size_t size)
{
    const char *name = path_last(path);
    auto_close int parent = open_beneath(layer, path[1] ? (char[]){path[0], 0} : "", LIST_FOLDER);
    if (kind == 'f')
        create_file(parent, name, (char[WORDS_MAX]){0}, size, 0600);
    else if (kind == 'l')
        symlinkat("../../outside", parent, name);
    else if (kind == 'w')
        mknodat(parent, name, S_IFCHR, 0);
    else if (kind == 'h')
        linkat(layer, "c", parent, name, 0);
    else
        mkdirat(parent, name, 0700);
    auto_close int folder = kind == 'o' ? open_beneath(parent, name, LIST_FOLDER) : -1;
    fsetxattr(folder, "user.overlay.opaque", "y", 1, 0);
}

/* A mode of 0 if there is nothing. */
static struct stat look(int layer, const char *path)
{
    struct stat info = {0};
    auto_close int entry = open_beneath(layer, path, O_PATH | O_NOFOLLOW);
    fstat(entry, &info);
    return info;
}

static void check_path(const int layers[2], int merged, const char *path)
{
    const char parent[] = {path[0], 0};
    auto_close int above = open_beneath(layers[1], parent, LIST_FOLDER);
    bool is_hidden =
        path[1] && look(layers[1], parent).st_mode && (above < 0 || layer_is_opaque(above));
    struct stat wanted = look(layers[1], path);
    if (!wanted.st_mode && !is_hidden)
        wanted = look(layers[0], path);
    struct stat found = look(merged, path);
    assert(found.st_mode == (S_ISCHR(wanted.st_mode) ? 0 : wanted.st_mode));
    assert(!S_ISREG(found.st_mode) || found.st_size == wanted.st_size);
}

static int make_part(int around, const char *layer)
{
    auto_close int folder = make_folders(around, layer, 0700);
    assert(mkdirat(folder, "part", 0700) == 0);
    return open_beneath(folder, "part", LIST_FOLDER);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_close int around = scratch_renew("around");
    auto_close int lower = make_part(around, "0");
    auto_close int upper = make_part(around, "1");
    auto_close int merged = make_part(around, "merged");
    auto_close int to = open_beneath(around, "merged", LIST_FOLDER);
    const int layers[] = {lower, upper};
    assert(mkdirat(around, "outside", 0700) == 0);
    auto_free char *text = input_text(data, size);
    char *rest = text;
    for (int i = 0; rest && i < WORDS_MAX; i++) {
        const char *word = strsep(&rest, " ");
        if (strlen(word) > 2 && is_path(word + 2))
            make_entry(layers[word[0] & 1], word[1], word + 2, (size_t)i);
    }
    struct merging how = {.prefix = "", .by_link = size % 2, .flatten = true};
    for (int i = 0; i < 2; i++) {
        auto_close int from = open_beneath(around, i ? "1" : "0", LIST_FOLDER);
        assert(layer_merge(from, to, &how, &(struct error){0}) == 0);
    }
    for (int i = 0; i < 4 * 5; i++)
        check_path(layers, merged, (char[]){"abcd"[i / 5], i % 5 ? '/' : 0, " abcd"[i % 5], 0});
    assert(count_entries(around, "outside") == 0);
    return 0;
}
