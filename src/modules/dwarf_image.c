#include "modules/dwarf_image.h"

#include "base/alloc.h"
#include "base/file.h"
#include "modules/inflate.h"

#include <dwarf.h>
#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

#define HUGE_PAGE_SIZE (2 * MIB)
#define MAX_NAME_SIZE 32

enum { INFO, STR, LINE_STR, FRAME };
static const char *const section_names[] = {
    "info", "str",    "line_str", "frame",    "abbrev",      "line",
    "addr", "ranges", "aranges",  "rnglists", "str_offsets", "types",
};
#define SECTION_COUNT ARRAY_SIZE(section_names)

struct section {
    struct span contents;
    enum compression compression; /* or 0 */
    size_t size;                  /* when inflated */
    Elf_Data *data;               /* libdw's view of it */
};

/* All of the made-up file but the sections' bytes. */
struct headers {
    Elf64_Ehdr file;
    Elf64_Shdr sections[2 + SECTION_COUNT];
    char names[1 + SECTION_COUNT][MAX_NAME_SIZE];
};

struct dwarf_image {
    struct headers headers;
    struct section sections[SECTION_COUNT];
    const char *suffix; /* of the sections' names */
    uint8_t *inflated;
    size_t inflated_size;
    Elf *elf;
    Dwarf *dwarf;
};

static void skip_bytes(struct span *span, size_t count)
{
    span->bytes += count;
    span->size -= count;
}

static struct error *find_section(const struct elf_file *file, const char *kind, const char *suffix,
                                  struct section *section)
{
    char name[MAX_NAME_SIZE];
    GElf_Shdr header;
    snprintf(name, sizeof(name), ".debug_%s%s", kind, suffix);
    bool gnu_style = !elf_file_find_section(file, name, &header);
    if (gnu_style) {
        snprintf(name, sizeof(name), ".zdebug_%s%s", kind, suffix);
        if (!elf_file_find_section(file, name, &header))
            return NULL;
    }
    struct span *contents = &section->contents;
    *contents = elf_file_section_bytes(file, &header);
    section->size = contents->size;
    if (!contents->size)
        return error_new(ERROR_FAILED, "%s lies beyond the end of the file", name);

    if (gnu_style && contents->size > 12 && memcmp(contents->bytes, "ZLIB", 4) == 0) {
        uint64_t size;
        memcpy(&size, contents->bytes + 4, sizeof(size));
        section->compression = COMPRESSION_ZLIB;
        section->size = be64toh(size);
        skip_bytes(contents, 12);
    } else if (header.sh_flags & SHF_COMPRESSED) {
        Elf64_Chdr prefix = {0};
        memcpy(&prefix, contents->bytes, MIN(sizeof(prefix), contents->size));
        if (contents->size <= sizeof(prefix) ||
            (prefix.ch_type != COMPRESSION_ZLIB && prefix.ch_type != COMPRESSION_ZSTD))
            return error_new(ERROR_FAILED, "%s is compressed in an unknown way", name);
        section->compression = (enum compression)prefix.ch_type;
        section->size = prefix.ch_size;
        skip_bytes(contents, sizeof(prefix));
    }
    return NULL;
}

/* Fresh pages cost as much as inflating into them, and huge ones much less. */
static uint8_t *reserve_output(struct dwarf_image *image, size_t size)
{
    bool huge = size >= HUGE_PAGE_SIZE;
    size_t mapped = huge ? align_up(size, HUGE_PAGE_SIZE) + HUGE_PAGE_SIZE : size;
    uint8_t *bytes = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return NULL;
    image->inflated = bytes;
    image->inflated_size = mapped;
    if (!huge)
        return bytes;
    madvise(bytes, mapped, MADV_HUGEPAGE);
    return (uint8_t *)align_up((uintptr_t)bytes, HUGE_PAGE_SIZE);
}

static struct error *inflate_sections(struct dwarf_image *image)
{
    size_t stored = 0, needed = 0;
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        if (image->sections[i].compression) {
            stored += image->sections[i].contents.size;
            needed += MIN(image->sections[i].size, MAX_INFLATED_SIZE) + 1; // and a NUL
        }
    }
    if (!needed)
        return NULL;
    if (needed > inflate_limit(stored))
        return error_new(ERROR_FAILED, "its sections inflate to more than the limit of %zu MiB",
                         inflate_limit(stored) / MIB);
    uint8_t *output = reserve_output(image, needed);
    if (!output)
        return error_os(errno, "make room for its sections");

    for (size_t i = 0; i < SECTION_COUNT; i++) {
        struct section *section = &image->sections[i];
        if (!section->compression)
            continue;
        if (!inflate_exactly(section->compression, section->contents, output, section->size))
            return error_new(ERROR_FAILED, "the compressed .debug_%s is corrupt", section_names[i]);
        section->contents = (struct span){.size = section->size, .bytes = output};
        output += section->size + 1;
    }
    return NULL;
}

/* With `whole`, for a file in which the sections follow the headers. Without, they are empty. */
static void write_headers(const struct dwarf_image *image, uint16_t machine, bool whole,
                          struct headers *headers)
{
    *headers = (struct headers){
        .file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                             EV_CURRENT},
                 .e_type = ET_DYN,
                 .e_machine = machine,
                 .e_version = EV_CURRENT,
                 .e_shoff = offsetof(struct headers, sections),
                 .e_ehsize = sizeof(Elf64_Ehdr),
                 .e_shentsize = sizeof(Elf64_Shdr),
                 .e_shnum = 2,
                 .e_shstrndx = 1},
        .sections[1] = {.sh_type = SHT_STRTAB,
                        .sh_offset = offsetof(struct headers, names),
                        .sh_size = sizeof(headers->names)},
    };
    size_t offset = sizeof(*headers);
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        size_t size = image->sections[i].size;
        if (!size)
            continue;
        snprintf(headers->names[1 + i], MAX_NAME_SIZE, ".debug_%s%s", section_names[i],
                 image->suffix);
        headers->sections[headers->file.e_shnum++] = (Elf64_Shdr){
            .sh_name = (1 + i) * MAX_NAME_SIZE,
            .sh_type = SHT_PROGBITS,
            .sh_offset = whole ? offset : 0,
            .sh_size = whole ? size : 1,
            .sh_addralign = 1,
        };
        offset += size;
    }
}

static __attribute__((noreturn)) void abandon_work(void)
{
    abort(); // libdw's own handler would exit.
}

/* Each section's data is pointed at the real bytes, so that nothing is copied. */
static struct error *begin_dwarf(struct dwarf_image *image, uint16_t machine)
{
    write_headers(image, machine, false, &image->headers);
    image->elf = elf_memory((char *)&image->headers, sizeof(image->headers));
    for (size_t i = 0, index = 2; i < SECTION_COUNT; i++) {
        struct section *section = &image->sections[i];
        if (!section->size)
            continue;
        section->data = elf_getdata(elf_getscn(image->elf, index++), NULL);
        if (!section->data)
            return error_new(ERROR_FAILED, "%s", elf_errmsg(-1));
        section->data->d_buf = (void *)section->contents.bytes;
        section->data->d_size = section->size;
    }
    image->dwarf = dwarf_begin_elf(image->elf, DWARF_C_READ, NULL);
    if (!image->dwarf)
        return error_new(ERROR_FAILED, "%s", dwarf_errmsg(-1));
    dwarf_new_oom_handler(image->dwarf, abandon_work);
    return NULL;
}

static struct error *fill_image(struct dwarf_image *image, const struct elf_file *file)
{
    struct section *sections = image->sections;
    struct error *error = NULL;
    for (size_t i = 0; i < SECTION_COUNT && !error; i++)
        error = find_section(file, section_names[i], image->suffix, &sections[i]);
    if (error || (error = inflate_sections(image)))
        return error;

    for (size_t i = STR; i <= LINE_STR; i++)
        if (sections[i].size && sections[i].contents.bytes[sections[i].size - 1])
            return error_new(ERROR_FAILED, ".debug_%s is not terminated", section_names[i]);
    // dwz may leave only strings in its file, which libdw would not take for DWARF.
    static const uint8_t no_frames[4];
    if (!sections[INFO].size && !sections[FRAME].size && sections[STR].size)
        sections[FRAME] = (struct section){.contents.bytes = no_frames, .size = sizeof(no_frames)};
    return begin_dwarf(image, file->header->e_machine);
}

static struct error *open_image(const struct elf_file *file, const char *suffix,
                                struct dwarf_image **image)
{
    struct dwarf_image *opened = xcalloc(1, sizeof(*opened));
    opened->suffix = suffix;
    struct error *error = fill_image(opened, file);
    if (error)
        dwarf_image_free(opened);
    *image = error ? NULL : opened;
    return error;
}

struct error *dwarf_image_open(const struct elf_file *file, struct dwarf_image **image,
                               Dwarf **dwarf)
{
    struct error *error = open_image(file, "", image);
    *dwarf = *image ? (*image)->dwarf : NULL;
    return error;
}

void dwarf_image_free(struct dwarf_image *image)
{
    if (!image)
        return;
    dwarf_end(image->dwarf);
    elf_end(image->elf);
    if (image->inflated)
        munmap(image->inflated, image->inflated_size);
    free(image);
}

const char *skeleton_dwo_name(Dwarf_Die *skeleton)
{
    Dwarf_Attribute name;
    if (dwarf_attr(skeleton, DW_AT_dwo_name, &name) ||
        dwarf_attr(skeleton, DW_AT_GNU_dwo_name, &name))
        return dwarf_formstring(&name);
    return NULL;
}

static bool has_split_unit(Dwarf *dwarf, uint64_t wanted_id)
{
    uint8_t type;
    uint64_t id;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, &type, NULL, NULL) == 0;)
        if (type == DW_UT_split_compile &&
            dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL) == 0 && id == wanted_id)
            return true;
    return false;
}

static int write_to_memfd(const struct dwarf_image *image)
{
    struct headers headers;
    write_headers(image, image->headers.file.e_machine, true, &headers);
    AUTO_CLOSE int fd = memfd_create("dwo", MFD_CLOEXEC);
    bool written = fd >= 0 && file_write_all(fd, &headers, sizeof(headers));
    for (size_t i = 0; i < SECTION_COUNT && written; i++)
        written = file_write_all(fd, image->sections[i].contents.bytes, image->sections[i].size);
    return written ? take_fd(&fd) : -1;
}

/*
 * libdw has no call that supplies a split unit: it opens the path that the skeleton names. So for
 * that one call the string table is swapped for one in which the name is that of our descriptor.
 */
static struct error *join_through(struct dwarf_image *image, Dwarf_Die *skeleton, int fd,
                                  Dwarf_Die *unit)
{
    enum { PATH_SIZE = 48 };
    uintptr_t name = (uintptr_t)skeleton_dwo_name(skeleton);
    for (size_t i = STR; i <= LINE_STR; i++) {
        struct section *strings = &image->sections[i];
        size_t offset = name - (uintptr_t)strings->contents.bytes;
        if (offset >= strings->size)
            continue;
        AUTO_FREE char *substitute = xcalloc(strings->size + PATH_SIZE, 1);
        snprintf(substitute + offset, PATH_SIZE, "/proc/thread-self/fd/%d", fd);
        strings->data->d_buf = substitute;
        int status = dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, unit, NULL, NULL, NULL);
        strings->data->d_buf = (void *)strings->contents.bytes;
        if (status != 0 || !unit->addr)
            return error_new(ERROR_FAILED, "its unit is malformed");
        dwarf_new_oom_handler(dwarf_cu_getdwarf(unit->cu), abandon_work);
        return NULL;
    }
    return error_new(ERROR_FAILED, "its name is not in a string table");
}

struct error *dwarf_image_join(struct dwarf_image *image, Dwarf_Die *skeleton,
                               const struct elf_file *dwo, Dwarf_Die *unit)
{
    struct dwarf_image *split;
    struct error *error = open_image(dwo, ".dwo", &split);
    if (!split)
        return error;
    uint64_t id = 0;
    dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    if (has_split_unit(split->dwarf, id)) {
        AUTO_CLOSE int fd = write_to_memfd(split);
        error = fd < 0 ? error_os(errno, "copy it") : join_through(image, skeleton, fd, unit);
    } else {
        error = error_new(ERROR_FAILED, "it is from another build");
    }
    dwarf_image_free(split);
    return error;
}
