#include "modules/dwarf_image.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/guard.h"
#include "modules/inflate.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

#define HUGE_PAGE_SIZE (2 * MIB)
#define MAX_NAME_SIZE 32
/* About what libdw builds for the few units that a dump looks at. */
#define MOST_TABLE_MEMORY (16 * MIB)

static const char *const section_names[SECTION_COUNT] = {
    [SECTION_INFO] = "info",         [SECTION_ABBREV] = "abbrev",
    [SECTION_LINE] = "line",         [SECTION_STR] = "str",
    [SECTION_LINE_STR] = "line_str", [SECTION_STR_OFFSETS] = "str_offsets",
    [SECTION_RNGLISTS] = "rnglists", [SECTION_RANGES] = "ranges",
    [SECTION_ARANGES] = "aranges",   [SECTION_ADDR] = "addr",
    [SECTION_TYPES] = "types",       [SECTION_FRAME] = "frame",
    [SECTION_LOCLISTS] = "loclists", [SECTION_LOC] = "loc",
};

static bool wants_locations;

void dwarf_image_want_locations(void)
{
    wants_locations = true;
}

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
        // Its header is three words: the type, the size and an alignment.
        size_t word = elf_word_size(&file->header);
        uint32_t type = (uint32_t)span_word(*contents, 0, sizeof(type));
        if (contents->size <= 3 * word || (type != COMPRESSION_ZLIB && type != COMPRESSION_ZSTD))
            return error_new(ERROR_FAILED, "%s is compressed in an unknown way", name);
        section->compression = (enum compression)type;
        section->size = span_word(*contents, word, word);
        skip_bytes(contents, 3 * word);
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
    if (needed > inflate_limit(stored))
        return error_new(ERROR_FAILED, "its sections inflate to more than the limit of %zu MiB",
                         inflate_limit(stored) / MIB);
    size_t for_tables = MIN(image->sections[SECTION_INFO].size, MOST_TABLE_MEMORY);
    if (!guard_has_room(needed + for_tables))
        return error_os(ENOMEM, "make room for its sections");
    if (!needed)
        return NULL;
    uint8_t *output = reserve_output(image, needed);
    if (!output)
        return error_os(errno, "make room for its sections");

    struct inflation inflations[SECTION_COUNT];
    size_t count = 0;
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        struct section *section = &image->sections[i];
        if (!section->compression)
            continue;
        inflations[count++] =
            (struct inflation){section->contents, output, section->size, section->compression};
        section->contents = (struct span){.size = section->size, .bytes = output};
        output += section->size + 1;
    }
    inflate_all(inflations, count);
    for (size_t i = 0, next = 0; i < SECTION_COUNT; i++)
        if (image->sections[i].compression && !inflations[next++].succeeded)
            return error_new(ERROR_FAILED, "the compressed .debug_%s is corrupt", section_names[i]);
    return NULL;
}

/* With `whole`, for a file in which the sections follow the headers. Without, they are empty. */
static void write_headers(struct dwarf_image *image, uint16_t machine, bool whole)
{
    struct headers *headers = &image->headers;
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

/* Each section's data is pointed at the real bytes, so that nothing is copied. */
static struct error *begin_dwarf(struct dwarf_image *image, uint16_t machine)
{
    write_headers(image, machine, false);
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
    dwarf_new_oom_handler(image->dwarf, alloc_fail); // libdw would exit.
    return NULL;
}

static struct error *fill_image(struct dwarf_image *image, const struct elf_file *file)
{
    struct section *sections = image->sections;
    struct error *error = NULL;
    for (size_t i = 0; i < SECTION_COUNT && !error; i++)
        error = find_section(file, section_names[i], image->suffix, &sections[i]);
    for (size_t i = SECTION_LOCLISTS; i <= SECTION_LOC && !wants_locations; i++)
        sections[i] = sections[i].compression ? (struct section){0} : sections[i];
    if (error || (error = inflate_sections(image)))
        return error;

    for (size_t i = SECTION_STR; i <= SECTION_LINE_STR; i++)
        if (sections[i].size && sections[i].contents.bytes[sections[i].size - 1])
            return error_new(ERROR_FAILED, ".debug_%s is not terminated", section_names[i]);
    // dwz may leave only strings in its file, which libdw would not take for DWARF.
    static const uint8_t no_frames[4];
    if (!sections[SECTION_INFO].size && !sections[SECTION_FRAME].size && sections[SECTION_STR].size)
        sections[SECTION_FRAME] =
            (struct section){.contents.bytes = no_frames, .size = sizeof(no_frames)};
    return begin_dwarf(image, file->header.e_machine);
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

struct error *elf_file_dwarf(struct elf_file *file, Dwarf **dwarf)
{
    GElf_Shdr header;
    struct error *error = NULL;
    if (!file->dwarf_image) {
        bool is_split =
            elf_file_find_section(file, ".debug_info.dwo", &header) && !elf_file_has_dwarf(file);
        error = open_image(file, is_split ? ".dwo" : "", &file->dwarf_image);
        file->free_dwarf = dwarf_image_free;
    }
    *dwarf = file->dwarf = file->dwarf_image ? file->dwarf_image->dwarf : NULL;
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

struct dwarf_sections dwarf_image_sections(const struct dwarf_image *image)
{
    struct dwarf_sections sections;
    for (size_t i = 0; i < SECTION_COUNT; i++)
        sections.of[i] = image->sections[i].contents;
    return sections;
}

struct dwarf_image *dwarf_image_of_sections(const struct dwarf_sections *sections, uint16_t machine,
                                            Dwarf **dwarf)
{
    struct dwarf_image *image = xcalloc(1, sizeof(*image));
    image->suffix = "";
    for (size_t i = 0; i < SECTION_COUNT; i++)
        image->sections[i] = (struct section){sections->of[i], .size = sections->of[i].size};
    AUTO_ERROR struct error *error = begin_dwarf(image, machine);
    *dwarf = image->dwarf;
    if (error)
        dwarf_image_free(image);
    return error ? NULL : image;
}

void dwarf_image_substitute(struct dwarf_image *image, enum dwarf_section section,
                            const void *bytes)
{
    image->sections[section].data->d_buf = (void *)bytes;
}

int dwarf_sections_to_dwo(const struct dwarf_sections *sections, uint16_t machine)
{
    struct dwarf_image image = {.suffix = ".dwo"};
    for (size_t i = 0; i < SECTION_COUNT; i++)
        image.sections[i].size = sections->of[i].size;
    write_headers(&image, machine, true);
    AUTO_CLOSE int fd = memfd_create("dwo", MFD_CLOEXEC);
    bool written = fd >= 0 && file_write_all(fd, &image.headers, sizeof(image.headers));
    for (size_t i = 0; i < SECTION_COUNT && written; i++)
        written = file_write_all(fd, sections->of[i].bytes, sections->of[i].size);
    return written ? take_fd(&fd) : -1;
}
