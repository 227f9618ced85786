#include "importer/import.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>

#include "base/path.h"
#include "base/tree.h"
#include "importer/secluded.h"

#define LAYOUT_MARK "oci-layout"
#define LAYOUT_INDEX "index.json"
#define SAVED_LIST "manifest.json"
#define UNPACKED_ARCHIVE "archive"

struct layout {
    struct intake *intake;
    int folder;
};

/* `docker save` makes a link where two layers are the same. None may lead out of the folder. */
static int open_part(int folder, const char *path, struct error *error)
{
    int handle = -EAGAIN;
    /* A rename anywhere on the machine can make the kernel unsure of a "..". */
    for (int attempt = 0; attempt < 100 && handle == -EAGAIN; attempt++)
        handle = open_resolving(folder, path, O_PATH, RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS);
    auto_close int held = handle;
    struct stat info;
    if (handle == -ENOENT)
        return refuse_as(error, ENOENT, "it lacks %s", path);
    if (handle == -EXDEV || (handle >= 0 && (fstat(handle, &info) < 0 || !S_ISREG(info.st_mode))))
        return refuse(error, "%s is not a file of its own", path);
    int fd = handle < 0 ? handle : or_errno(open(handle_path(held).text, O_RDONLY | O_CLOEXEC));
    return fd < 0 ? fail(error, -fd, "cannot read %s", path) : fd;
}

static int fetch_file(void *context, const struct part *part, bool is_manifest, uint64_t most,
                      struct spool *spool, struct error *error)
{
    (void)is_manifest;
    const struct layout *layout = context;
    struct intake *intake = layout->intake;
    char blob[PATH_MAX];
    if (!part->path[0])
        path_join(blob, "blobs/sha256", digest_hex(part->digest.text));
    auto_close int fd = open_part(layout->folder, part->path[0] ? part->path : blob, error);
    struct inlet inlet = {.fd = fd, .budget = &intake->budget};
    return fd < 0
               ? fd
               : spool_fill(spool, intake->upkeep.scratch, &inlet, most, &intake->progress, error);
}

static bool has(int folder, const char *name)
{
    return faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* A newer `docker save` writes both lists. Only the index leads to the manifest's own digest. */
static int import_folder(struct intake *intake, int folder, const char *selection,
                         struct error *error)
{
    static const struct part index = {.path = LAYOUT_INDEX, .bytes = SIZE_UNKNOWN};
    static const struct part list = {.path = SAVED_LIST, .bytes = SIZE_UNKNOWN};
    bool is_layout = has(folder, LAYOUT_MARK);
    struct layout layout = {intake, folder};
    struct origin origin = {fetch_file, &layout, "reading"};
    struct outline_request request = {is_layout ? DOCUMENT_LAYOUT_INDEX : DOCUMENT_SAVED_LIST,
                                      selection, &intake->name};
    auto_free struct outline *chosen = intake_outline(intake, &origin, is_layout ? &index : &list,
                                                      &request, &(struct digest){0}, error);
    if (!chosen)
        return -error->code;
    return is_layout ? intake_manifest(intake, &origin, &chosen->head, error)
                     : intake_saved(intake, &origin, chosen, error);
}

/* A child fills it in, and could leave what no bool may hold. */
struct survey {
    int has_entries;
    int has_list;
    int has_system;
};

static int survey_entry(const struct entry *entry, const char *content, void *context,
                        struct error *error)
{
    (void)content;
    (void)error;
    struct survey *survey = context;
    const char *path = entry->path;
    survey->has_entries = true;
    survey->has_list |= strcmp(path, "/" LAYOUT_MARK) == 0 || strcmp(path, "/" SAVED_LIST) == 0;
    survey->has_system |=
        path_within(path, "/bin") || path_within(path, "/etc") || path_within(path, "/usr");
    return 0;
}

/* The archive of an image is no layer of it, so it must not get into the store. */
static int import_unpacked(struct intake *intake, int layer, const char *path,
                           const char *selection, struct error *error)
{
    int scratch = intake->upkeep.scratch;
    auto_close int folder = make_folders(scratch, UNPACKED_ARCHIVE, 0700);
    if (folder < 0)
        return fail(error, -folder, "cannot make a folder for the archive");
    if (secluded_flatten(folder, &layer, 1, &intake->budget, &(uint64_t){0}, error) < 0)
        return -error->code;
    int status = tree_remove(scratch, path);
    if (status < 0)
        return fail(error, -status, "cannot tidy the state folder");
    status = import_folder(intake, folder, selection, error);
    tree_remove(scratch, UNPACKED_ARCHIVE); /* It need never be written to the disk. */
    return status;
}

/* Returns its folder, which is at `path` in the scratch folder. */
static int unpack_archive(struct intake *intake, int fd, struct digest *digest, char *path,
                          struct error *error)
{
    struct inlet inlet = {.fd = fd, .budget = &intake->budget};
    auto_spool struct spool spool;
    progress_step(&intake->progress, "reading", 0, 0);
    if (spool_fill(&spool, intake->upkeep.scratch, &inlet, intake->budget.bytes_max,
                   &intake->progress, error) < 0 ||
        budget_check_size(&intake->budget, spool.bytes, error) < 0)
        return -error->code;
    progress_step(&intake->progress, "unpacking", 0, 0);
    if (intake_expand(intake, &spool, error) < 0)
        return -error->code;
    *digest = spool.digest;
    path_join(path, IMAGE_LAYERS, digest_hex(digest->text));
    return intake_unpack(intake, &spool, path, &(struct spending){0}, error);
}

static int import_archive(struct intake *intake, int fd, const char *selection, struct error *error)
{
    char path[PATH_MAX];
    struct digest digest;
    struct survey survey = {0};
    auto_close int layer = unpack_archive(intake, fd, &digest, path, error);
    if (layer < 0 || secluded_layer_each(layer, &intake->budget, survey_entry, &survey,
                                         sizeof survey, error) < 0)
        return -error->code;
    if (!survey.has_entries)
        return refuse(error, "the archive is empty");
    if (survey.has_list && !survey.has_system)
        return import_unpacked(intake, layer, path, selection, error);
    return selection ? refuse(error, "a root tarball is one image. Leave --select out")
                     : intake_root(intake, layer, &digest, error);
}

int import_path(struct intake *intake, const char *path, const char *selection, struct error *error)
{
    /* Without O_NONBLOCK, a FIFO that has no writer would keep it waiting past its deadline. */
    auto_close int fd = strcmp(path, "-") == 0
                            ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                            : open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return fail(error, errno, "cannot read it");
    if (isatty(fd))
        return refuse(error, "it is a terminal. Name an archive, or pipe one in");
    intake->progress.total_bytes = S_ISREG(info.st_mode) ? (uint64_t)info.st_size : 0;
    /* Or the state folder would first be filled up to the limit. Stdin may be partly read. */
    off_t unread = S_ISREG(info.st_mode) ? info.st_size - lseek(fd, 0, SEEK_CUR) : 0;
    if (unread > 0 && budget_check_size(&intake->budget, (uint64_t)unread, error) < 0)
        return -error->code;
    if (!S_ISDIR(info.st_mode))
        return import_archive(intake, fd, selection, error);
    if (has(fd, LAYOUT_MARK) || has(fd, SAVED_LIST))
        return import_folder(intake, fd, selection, error);
    return refuse(error, "the folder is no OCI layout. If it is a root file system: "
                         "tar -C FOLDER -c . | holdfast image import - NAME");
}
