#include "modules/elf_file.h"

#include "base/alloc.h"
#include "base/text.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define FORGOTTEN_AT_ONCE (2 * MIB)

#define MAX_BUILD_ID_SIZE 64
#define MAX_HOLES (256 * MIB)

static struct span bytes_at_offset(const struct elf_file *file, uint64_t offset, uint64_t size,
                                   uint64_t address)
{
    if (offset > file->size || size > file->size - offset)
        return (struct span){0};
    return (struct span){address, size, file->bytes + offset};
}

static struct error *read_headers(struct elf_file *file)
{
    struct span image = {0, file->size, file->bytes};
    if (!elf_image_header(image, &file->header))
        return error_new(ERROR_FAILED, "not a little-endian ELF file");
    file->segments = xcalloc(file->header.e_phnum + 1, sizeof(*file->segments));
    while (file->segment_count < file->header.e_phnum &&
           elf_image_segment(image, &file->header, file->segment_count,
                             &file->segments[file->segment_count]))
        file->segment_count++;
    elf_version(EV_CURRENT);
    file->elf = elf_memory((char *)file->bytes, file->size);
    if (!file->elf || elf_kind(file->elf) != ELF_K_ELF)
        return error_new(ERROR_FAILED, "its ELF header is malformed");
    return NULL;
}

static struct error *adopt(struct elf_file contents, const char *path, struct elf_file **file)
{
    struct elf_file *adopted = xmalloc(sizeof(*adopted));
    *adopted = contents;
    adopted->path = xstrdup(path);
    struct error *error = read_headers(adopted);
    if (error)
        elf_file_close(adopted);
    *file = error ? NULL : adopted;
    return error;
}

/* Holes cost the target nothing, but reading them fills our page cache, or a tmpfs. */
static bool is_mostly_holes(int fd, const struct stat *status)
{
    if ((size_t)status->st_size <= MAX_HOLES + (size_t)status->st_blocks * S_BLKSIZE * 16)
        return false;
    off_t hole = lseek(fd, 0, SEEK_HOLE); // Some file systems count no blocks.
    return hole >= 0 && hole < status->st_size;
}

/* Only the mapping is kept: descriptors would run out, and libdw would open files beside them. */
struct error *elf_file_open(int fd, const char *path, struct elf_file **file)
{
    AUTO_CLOSE int owned = fd;
    struct stat status;
    *file = NULL;
    if (fstat(owned, &status) < 0)
        return error_os(errno, "examine it");
    if (status.st_size == 0)
        return error_new(ERROR_FAILED, "it is empty");
    if (is_mostly_holes(owned, &status))
        return error_new(ERROR_FAILED, "it is mostly holes");
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, owned, 0);
    if (bytes == MAP_FAILED)
        return error_os(errno, "map it");
    return adopt((struct elf_file){.bytes = bytes, .size = (size_t)status.st_size}, path, file);
}

struct error *elf_file_from_image(void *image, size_t size, const char *path,
                                  struct elf_file **file)
{
    return adopt((struct elf_file){.bytes = image, .size = size, .owned_image = image}, path, file);
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    if (file->free_dwarf)
        file->free_dwarf(file->dwarf_image);
    elf_end(file->elf);
    if (file->owned_image)
        free(file->owned_image);
    else if (file->bytes)
        munmap((void *)file->bytes, file->size);
    free(file->segments);
    free(file->path);
    free(file);
}

void elf_file_forget(const struct elf_file *file, struct span bytes)
{
    uintptr_t start = align_down((uintptr_t)bytes.bytes, FORGOTTEN_AT_ONCE),
              end = align_down((uintptr_t)bytes.bytes + bytes.size, FORGOTTEN_AT_ONCE);
    if (file && !file->owned_image && start >= (uintptr_t)file->bytes && start < end)
        madvise((void *)start, end - start, MADV_DONTNEED);
}

bool elf_file_is_truncated(const struct elf_file *file)
{
    size_t size = (size_t)file->header.e_shnum * file->header.e_shentsize;
    return size && !bytes_at_offset(file, file->header.e_shoff, size, 0).size;
}

const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type)
{
    for (size_t i = 0; i < file->segment_count; i++)
        if (file->segments[i].p_type == type)
            return &file->segments[i];
    return NULL;
}

bool elf_file_find_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
    size_t names_index;
    if (elf_getshdrstrndx(file->elf, &names_index) != 0 ||
        !gelf_getshdr(elf_getscn(file->elf, names_index), header))
        return false;
    struct span names = elf_file_section_bytes(file, header);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS && header->sh_size &&
            same_string(string_table_at(names, header->sh_name), name))
            return true;
    return false;
}

struct span elf_file_section_bytes(const struct elf_file *file, const GElf_Shdr *header)
{
    if (header->sh_type == SHT_NOBITS)
        return (struct span){0};
    return bytes_at_offset(file, header->sh_offset, header->sh_size, header->sh_addr);
}

struct span elf_file_section(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    if (!elf_file_find_section(file, name, &header))
        return (struct span){0};
    return elf_file_section_bytes(file, &header);
}

static struct span rest_from(struct span whole, uint64_t address)
{
    return span_slice(whole, address - whole.start, UINT64_MAX);
}

struct span elf_file_at(const struct elf_file *file, uint64_t virtual_address)
{
    struct span found = {0};
    for (size_t i = 0; i < file->segment_count && !found.size; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type != PT_LOAD || segment->p_offset > file->size)
            continue;
        uint64_t size = MIN(segment->p_filesz, file->size - segment->p_offset);
        found = rest_from(bytes_at_offset(file, segment->p_offset, size, segment->p_vaddr),
                          virtual_address);
    }
    if (file->segment_count)
        return found;

    // A JIT's object has only sections.
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; !found.size && (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_ALLOC))
            found = rest_from(elf_file_section_bytes(file, &header), virtual_address);
    return found;
}

const char *string_table_at(struct span table, uint64_t offset)
{
    if (offset >= table.size)
        return NULL;
    const char *string = (const char *)table.bytes + offset;
    bool ends = !table.bytes[table.size - 1] || memchr(string, 0, MIN(table.size - offset, MIB));
    return ends ? string : NULL;
}

uint32_t word_or(struct span table, size_t index, uint32_t beyond_end)
{
    if (index < table.size / sizeof(uint32_t))
        memcpy(&beyond_end, table.bytes + index * sizeof(uint32_t), sizeof(uint32_t));
    return beyond_end;
}

char *build_id_text(const uint8_t *bytes, size_t size)
{
    if (size < 2 || size > MAX_BUILD_ID_SIZE)
        return NULL;
    char *text = xcalloc(2 * size + 1, 1);
    for (size_t i = 0; i < size; i++) {
        text[2 * i] = "0123456789abcdef"[bytes[i] >> 4];
        text[2 * i + 1] = "0123456789abcdef"[bytes[i] & 15];
    }
    return text;
}

char *elf_file_build_id(const struct elf_file *file)
{
    struct span id = elf_image_build_id((struct span){.size = file->size, .bytes = file->bytes});
    if (!id.size)
        id = elf_notes_build_id(elf_file_section(file, ".note.gnu.build-id"), 4);
    return build_id_text(id.bytes, id.size);
}

bool elf_file_has_dwarf(const struct elf_file *file)
{
    GElf_Shdr header;
    return elf_file_find_section(file, ".debug_info", &header) ||
           elf_file_find_section(file, ".zdebug_info", &header);
}
