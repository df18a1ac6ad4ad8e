#include "modules/dwarf_image.h"

#include "base/arena.h"
#include "base/file.h"
#include "base/guard.h"
#include "base/vector.h"
#include "modules/inflate.h"
#include "modules/seekable.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

#define HUGE_PAGE_SIZE (2 * MIB)
#define MAX_NAME_SIZE 32
/* About what libdw builds for the few units that a dump looks at. */
#define MOST_TABLE_MEMORY (16 * MIB)
#define WORTH_SEEKING MIB
#define ALL_SECTIONS ((1U << SECTION_COUNT) - 1)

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
    enum compression compression; /* or 0, also once it is inflated */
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
    const struct elf_file *file;
    VECTOR(struct span) outputs; /* mappings */
    struct seekable *units;      /* SECTION_INFO, if it is read in parts */
    struct arena unit_bytes;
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
    vector_push(&image->outputs, (struct span){0, mapped, bytes});
    if (!huge)
        return bytes;
    madvise(bytes, mapped, MADV_HUGEPAGE);
    return (uint8_t *)align_up((uintptr_t)bytes, HUGE_PAGE_SIZE);
}

static struct error *check_inflated_size(const struct dwarf_image *image)
{
    size_t stored = 0, needed = 0;
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        if (image->sections[i].compression) {
            stored += image->sections[i].contents.size;
            needed += MIN(image->sections[i].size, MAX_INFLATED_SIZE) + 1;
        }
    }
    if (needed > inflate_limit(stored))
        return error_new(ERROR_FAILED, "its sections inflate to more than the limit of %zu MiB",
                         inflate_limit(stored) / MIB);
    return NULL;
}

static struct error *corrupt(enum dwarf_section section)
{
    return error_new(ERROR_FAILED, "the compressed .debug_%s is corrupt", section_names[section]);
}

static struct error *check_strings(const struct dwarf_image *image)
{
    for (size_t i = SECTION_STR; i <= SECTION_LINE_STR; i++) {
        const struct section *strings = &image->sections[i];
        if (!strings->compression && strings->size && strings->contents.bytes[strings->size - 1])
            return error_new(ERROR_FAILED, ".debug_%s is not terminated", section_names[i]);
    }
    return NULL;
}

/* Those of the set that are still compressed, while this thread does `other_work`, if any. */
static struct error *inflate_sections(struct dwarf_image *image, unsigned set,
                                      void (*other_work)(void *), void *argument)
{
    struct inflation inflations[SECTION_COUNT];
    enum dwarf_section which[SECTION_COUNT];
    size_t count = 0, needed = 0;
    for (enum dwarf_section i = 0; i < SECTION_COUNT; i++) {
        const struct section *section = &image->sections[i];
        if (!section->compression || !(set >> i & 1))
            continue;
        which[count] = i;
        inflations[count++] =
            (struct inflation){section->contents, NULL, section->size, section->compression};
        needed += section->size + 1; // and a NUL
    }
    uint8_t *output = NULL;
    if (!guard_has_room(needed + MIN(image->sections[SECTION_INFO].size, MOST_TABLE_MEMORY)))
        return error_os(ENOMEM, "make room for its sections");
    if (needed && !(output = reserve_output(image, needed)))
        return error_os(errno, "make room for its sections");
    for (size_t i = 0; i < count; output += inflations[i++].size + 1)
        inflations[i].output = output;

    inflate_all(inflations, count, other_work, argument);
    for (size_t i = 0; i < count; i++) {
        if (!inflations[i].succeeded)
            return corrupt(which[i]);
        elf_file_forget(image->file, inflations[i].input);
        struct span bytes = {0, inflations[i].size, inflations[i].output};
        image->sections[which[i]] = (struct section){bytes, .size = bytes.size};
    }
    return check_strings(image);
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

static struct error *complete(struct dwarf_image *image)
{
    struct section *sections = image->sections;
    struct error *error = inflate_sections(image, ALL_SECTIONS, NULL, NULL);
    // dwz may leave only strings in its file, which libdw would not take for DWARF.
    static const uint8_t no_frames[4];
    if (!sections[SECTION_INFO].size && !sections[SECTION_FRAME].size && sections[SECTION_STR].size)
        sections[SECTION_FRAME] =
            (struct section){.contents.bytes = no_frames, .size = sizeof(no_frames)};
    return error ?: begin_dwarf(image, image->file->header.e_machine);
}

static struct error *fill_image(struct dwarf_image *image)
{
    struct section *sections = image->sections, *info = &sections[SECTION_INFO];
    struct error *error = NULL;
    for (size_t i = 0; i < SECTION_COUNT && !error; i++)
        error = find_section(image->file, section_names[i], image->suffix, &sections[i]);
    for (size_t i = SECTION_LOCLISTS; i <= SECTION_LOC && !wants_locations; i++)
        sections[i] = sections[i].compression ? (struct section){0} : sections[i];
    if (error || (error = check_inflated_size(image)))
        return error;

    // After dwz, no unit stands alone.
    if (info->compression == COMPRESSION_ZLIB && info->size >= WORTH_SEEKING &&
        sections[SECTION_ARANGES].size && !elf_file_section(image->file, ".gnu_debugaltlink").size)
        image->units = seekable_new(image->file, info->contents, info->size);
    return image->units ? inflate_sections(image, 1U << SECTION_ARANGES, NULL, NULL)
                        : complete(image);
}

struct error *elf_file_open_dwarf_image(struct elf_file *file)
{
    GElf_Shdr header;
    if (file->dwarf_image)
        return NULL;
    bool is_split =
        elf_file_find_section(file, ".debug_info.dwo", &header) && !elf_file_has_dwarf(file);
    struct dwarf_image *image = xcalloc(1, sizeof(*image));
    image->suffix = is_split ? ".dwo" : "";
    image->file = file;
    struct error *error = fill_image(image);
    if (error)
        dwarf_image_free(image);
    file->dwarf_image = error ? NULL : image;
    file->free_dwarf = dwarf_image_free;
    return error;
}

struct error *elf_file_dwarf(struct elf_file *file, Dwarf **dwarf)
{
    struct error *error = elf_file_open_dwarf_image(file);
    if (!error && !file->dwarf_image->elf)
        error = complete(file->dwarf_image);
    *dwarf = file->dwarf = error ? NULL : file->dwarf_image->dwarf;
    return error;
}

/* A unit begins with its length, in 4 bytes or in 12. */
struct unit_search {
    struct seekable *units;
    uint64_t offset;
    uint8_t head[sizeof(uint32_t) + sizeof(uint64_t)];
    uint64_t size; /* of all of it; 0 if it cannot be read */
};

/* Getting there takes most of the time. */
static void read_unit_head(void *argument)
{
    struct unit_search *search = argument;
    struct span head = {0, sizeof(search->head), search->head};
    if (!seekable_read(search->units, search->offset, search->head, head.size))
        return;
    uint64_t length = span_word(head, 0, sizeof(uint32_t));
    search->size = length == UINT32_MAX
                       ? head.size + MIN(span_word(head, sizeof(uint32_t), sizeof(uint64_t)),
                                         MAX_INFLATED_SIZE)
                       : MAX(sizeof(uint32_t) + length, head.size);
}

static struct error *inflate_unit(struct dwarf_image *image, uint64_t offset, struct span *unit)
{
    struct unit_search search = {image->units, offset};
    struct error *error =
        inflate_sections(image, ALL_SECTIONS & ~(1U << SECTION_INFO), read_unit_head, &search);
    if (error || !search.size || search.size > image->sections[SECTION_INFO].size - offset)
        return error ?: corrupt(SECTION_INFO);
    if (!guard_has_room(search.size))
        return error_os(ENOMEM, "make room for a unit");
    // The stream is just past the head, and going back for it would take time.
    uint8_t *bytes = arena_alloc(&image->unit_bytes, search.size);
    memcpy(bytes, search.head, sizeof(search.head));
    *unit = (struct span){0, search.size, bytes};
    return seekable_read(image->units, offset + sizeof(search.head), bytes + sizeof(search.head),
                         search.size - sizeof(search.head))
               ? NULL
               : corrupt(SECTION_INFO);
}

struct error *dwarf_image_unit(struct dwarf_image *image, uint64_t offset,
                               struct dwarf_sections *sections)
{
    const struct section *info = &image->sections[SECTION_INFO];
    struct span unit = span_slice(info->contents, offset, UINT64_MAX);
    struct error *error = info->compression ? inflate_unit(image, offset, &unit) : NULL;
    *sections = dwarf_image_sections(image);
    sections->of[SECTION_INFO] = unit;
    return error;
}

void dwarf_image_free(struct dwarf_image *image)
{
    if (!image)
        return;
    dwarf_end(image->dwarf);
    elf_end(image->elf);
    VECTOR_EACH (output, &image->outputs)
        munmap((void *)output->bytes, output->size);
    vector_free(&image->outputs);
    seekable_free(image->units);
    arena_free(&image->unit_bytes);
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
