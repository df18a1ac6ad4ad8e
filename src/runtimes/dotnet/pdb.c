#include "runtimes/dotnet/pdb.h"

#include "base/file.h"
#include "modules/inflate.h"
#include "runtimes/dotnet/metadata.h"
#include "tasks/saved_stack.h"

#include <fcntl.h>
#include <limits.h>

#define DEBUG_CODE_VIEW 2
#define DEBUG_EMBEDDED_PDB 17
#define MAX_PDB_SIZE (256 * MIB)
#define BASE 0x10000 /* where its bytes seem to be, since 0 stands for no address */

struct pdb {
    struct text bytes;
    struct stack_view view;
    struct metadata metadata;
};

static bool read_embedded(struct memory *memory, const struct pe_image *image, struct text *bytes)
{
    struct pe_debug_entry entry;
    uint32_t head[2]; // A signature and the size.
    if (!pe_image_find_debug(memory, image, DEBUG_EMBEDDED_PDB, &entry) ||
        entry.size < sizeof(head) || entry.size > MAX_PDB_SIZE ||
        !memory_read(memory, entry.address, head, sizeof(head)) ||
        head[1] > MIN(inflate_limit(entry.size), MAX_PDB_SIZE))
        return false;
    AUTO_FREE(uint8_t) packed = xmalloc(entry.size);
    struct span input = {0, entry.size - sizeof(head), packed};
    if (!memory_read(memory, entry.address + sizeof(head), packed, input.size) ||
        !inflate_exactly(COMPRESSION_DEFLATE, input, text_reserve(bytes, head[1]), head[1]))
        return false;
    bytes->length = head[1];
    return true;
}

/* The path in the image is that of the machine which built it, so only its last part counts. */
static bool read_beside(struct process *process, const struct pe_image *image,
                        uint64_t path_address, struct text *bytes)
{
    struct target *target = process->target;
    const struct mapping *mapping = maps_find(process->maps, image->base);
    char path[PATH_MAX];
    if (!mapping || *mapping->path != '/' ||
        !memory_read_string(&target->memory, path_address, path, sizeof(path)))
        return false;
    const char *name = path_basename(path), *after_backslash = strrchr(name, '\\');
    AUTO_FREE(char)
    beside = xasprintf("%.*s%s", (int)(path_basename(mapping->path) - mapping->path), mapping->path,
                       after_backslash ? after_backslash + 1 : name);
    AUTO_CLOSE int fd = !ends_with(beside, ".pdb") ? -1
                        : target->core             ? file_open_regular(AT_FDCWD, beside)
                                                   : file_open_in_root(target->root_dir, beside);
    return fd >= 0 && file_read_fd(fd, MAX_PDB_SIZE, bytes);
}

struct pdb *pdb_open(struct process *process, const struct pe_image *image)
{
    struct memory *memory = &process->target->memory;
    struct pe_debug_entry entry;
    struct {
        uint32_t signature;
        uint8_t guid[16];
        uint32_t age;
    } code_view;
    if (!pe_image_find_debug(memory, image, DEBUG_CODE_VIEW, &entry) ||
        !memory_read(memory, entry.address, &code_view, sizeof(code_view)))
        return NULL;
    struct pdb *pdb = xcalloc(1, sizeof(*pdb));
    if (read_embedded(memory, image, &pdb->bytes) ||
        read_beside(process, image, entry.address + sizeof(code_view), &pdb->bytes)) {
        struct span bytes = {BASE, pdb->bytes.length, (const uint8_t *)pdb->bytes.bytes};
        pdb->view = saved_stack_view(&(struct saved_stack){.bytes = bytes}, NULL);
        struct {
            uint8_t guid[16];
            uint32_t stamp;
        } id;
        if (metadata_open(&pdb->metadata, &pdb->view.memory,
                          (struct address_range){BASE, BASE + bytes.size}) &&
            memory_read(&pdb->view.memory, pdb->metadata.pdb_id, &id, sizeof(id)) &&
            !memcmp(id.guid, code_view.guid, sizeof(id.guid)) && id.stamp == entry.stamp)
            return pdb;
        warnings_add(process->warnings, WARNING_NOTE, "debuginfo_unusable",
                     "a PDB is of another build than its assembly, or is not portable, so some "
                     "managed frames have no lines");
    }
    pdb_free(pdb);
    return NULL;
}

/* A separator, and then the blobs of the path's parts. */
static const char *document_name(const struct metadata *metadata, uint32_t row, struct arena *arena)
{
    struct blob name = metadata_document_name(metadata, row);
    AUTO_TEXT struct text path = {0};
    char separator = '\0';
    name.has_failed |= !memory_read(metadata->memory, name.at++, &separator, 1);
    for (bool is_first = true; name.at < name.end && path.length < PATH_MAX; is_first = false) {
        struct blob part = metadata_blob(metadata, blob_unsigned(&name));
        char bytes[NAME_MAX + 1] = "";
        if (name.has_failed || part.has_failed ||
            !memory_read(metadata->memory, part.at, bytes, MIN(part.end - part.at, NAME_MAX)))
            return NULL;
        if (!is_first && separator)
            text_add_char(&path, separator == '\\' ? '/' : separator);
        text_add(&path, bytes);
    }
    return path.length ? arena_strdup(arena, path.bytes) : NULL;
}

void pdb_find_line(struct pdb *pdb, uint32_t method_row, uint32_t il_offset, struct arena *arena,
                   struct code_name *name)
{
    uint32_t document = 0, found_document = 0;
    struct blob points = metadata_sequence_points(&pdb->metadata, method_row, &document);
    blob_unsigned(&points); // The signature of its variables.
    document = document ? document : blob_unsigned(&points);
    int64_t offset = 0, line = 0;
    for (bool is_first = true; points.at < points.end && !points.has_failed; is_first = false) {
        uint32_t step = blob_unsigned(&points);
        if (!step && !is_first) {
            document = blob_unsigned(&points);
            continue;
        }
        if ((offset += step) > il_offset)
            break;
        // A point that spans neither lines nor columns is hidden, and has no place.
        uint32_t lines = blob_unsigned(&points), columns = blob_unsigned(&points);
        if (!lines && !columns)
            continue;
        line += line ? (int64_t)blob_signed(&points) : (int64_t)blob_unsigned(&points);
        blob_unsigned(&points); // Its column.
        found_document = document;
    }
    if (points.has_failed || line <= 0)
        return;
    name->file = document_name(&pdb->metadata, found_document, arena);
    name->line = name->file ? (unsigned)line : 0;
}

void pdb_free(struct pdb *pdb)
{
    if (pdb)
        text_free(&pdb->bytes);
    free(pdb);
}
