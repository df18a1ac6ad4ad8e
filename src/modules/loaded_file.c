#include "modules/loaded_file.h"

#include "base/guard.h"

#include <errno.h>

#define MAX_SEGMENTS 64
#define MAX_IMAGE_SIZE (512 * MIB)
#define MAX_VDSO_SIZE MIB
#define MAX_MAPPINGS_TO_HEADER 16

static uint64_t page_size(void)
{
    return (uint64_t)getpagesize();
}

static bool is_code(const Elf64_Phdr *segment)
{
    return segment->p_type == PT_LOAD && (segment->p_flags & PF_X);
}

/* Whether the mapping starts with bytes of this segment, and if so the bias that this implies. */
static bool implies_bias(const Elf64_Phdr *segment, const struct mapping *mapping, uint64_t *bias)
{
    *bias = mapping->start - mapping->offset + segment->p_offset - segment->p_vaddr;
    return segment->p_type == PT_LOAD && *bias % page_size() == 0 &&
           mapping->offset >= align_down(segment->p_offset, page_size()) &&
           mapping->offset < segment->p_offset + segment->p_filesz;
}

/* How many segments are mapped from the anchor's file just where this bias puts them. */
static size_t segments_in_place(const Elf64_Phdr *segments, size_t count, uint64_t bias,
                                const struct maps *maps, const struct mapping *anchor)
{
    size_t in_place = 0;
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        uint64_t address = bias + segment->p_vaddr;
        const struct mapping *there = maps_find(maps, address);
        in_place += segment->p_type == PT_LOAD && there && mappings_share_file(there, anchor) &&
                    there->offset + (address - there->start) == segment->p_offset;
    }
    return in_place;
}

/* The first address that an executable segment shares with the mapping, or 0. */
static uint64_t first_code_in(const Elf64_Phdr *segments, size_t count, uint64_t bias,
                              const struct mapping *code)
{
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        uint64_t start = bias + segment->p_vaddr;
        if (is_code(segment) && start < code->end && code->start < start + segment->p_memsz)
            return MAX(start, code->start);
    }
    return 0;
}

/*
 * Offsets alone do not tell which segment a mapping is: with lld, one page of the file can belong
 * to all of them. The right bias is the one that explains the most mappings.
 */
static bool find_bias(const Elf64_Phdr *segments, size_t count, const struct maps *maps,
                      const struct mapping *anchor, const struct mapping *code, uint64_t *bias)
{
    size_t best = 0;
    count = MIN(count, MAX_SEGMENTS);
    for (size_t i = 0; i < count; i++) {
        uint64_t implied;
        if (!implies_bias(&segments[i], anchor, &implied) ||
            !first_code_in(segments, count, implied, code))
            continue;
        size_t score = 1 + segments_in_place(segments, count, implied, maps, anchor);
        if (score > best) {
            best = score;
            *bias = implied;
        }
    }
    return best > 0;
}

static bool read_headers(struct memory *memory, uint64_t address, Elf64_Ehdr *header,
                         Elf64_Phdr segments[MAX_SEGMENTS])
{
    uint8_t bytes[MAX_SEGMENTS * sizeof(*segments)];
    struct span read = {0, memory->read(memory, address, bytes, sizeof(*header)), bytes};
    if (!elf_image_header(read, header) || header->e_phnum > MAX_SEGMENTS)
        return false;
    read.size =
        memory->read(memory, address + header->e_phoff, bytes, header->e_phnum * sizeof(*segments));
    Elf64_Ehdr moved = *header;
    moved.e_phoff = 0;
    for (size_t i = 0; i < header->e_phnum; i++)
        if (!elf_image_segment(read, &moved, i, &segments[i]))
            return false;
    return true;
}

static const struct mapping *find_header_mapping(const struct maps *maps,
                                                 const struct mapping *anchor)
{
    size_t index = (size_t)(anchor - maps->list.items);
    for (size_t back = 0; back <= MIN(index, MAX_MAPPINGS_TO_HEADER); back++)
        if (mappings_share_file(anchor - back, anchor) && (anchor - back)->offset == 0)
            return anchor - back;
    return NULL;
}

/* Writable data is of no use here, and may be large. */
static bool is_worth_copying(const Elf64_Phdr *segment)
{
    return segment->p_type == PT_DYNAMIC || is_code(segment) ||
           (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W));
}

/* The loaded segments, each back at its offset in the file. There are no sections. */
static struct elf_file *copy_segments(struct memory *memory, Elf64_Ehdr header,
                                      const Elf64_Phdr *segments, uint64_t bias, const char *path)
{
    size_t table_size = header.e_phnum * sizeof(*segments), size = sizeof(header) + table_size;
    for (size_t i = 0; i < header.e_phnum; i++) {
        if (!is_worth_copying(&segments[i]))
            continue;
        if (segments[i].p_offset > MAX_IMAGE_SIZE || segments[i].p_filesz > MAX_IMAGE_SIZE)
            return NULL;
        size = MAX(size, segments[i].p_offset + segments[i].p_filesz);
    }
    uint8_t *image = size <= MAX_IMAGE_SIZE && guard_has_room(size) ? calloc(size, 1) : NULL;
    if (!image)
        return NULL;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++)
        if (is_worth_copying(segment))
            memory->read(memory, bias + segment->p_vaddr, image + segment->p_offset,
                         segment->p_filesz);
    Elf32_Ehdr *narrow = (Elf32_Ehdr *)image;
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    if (elf_word_size(&header) == sizeof(uint32_t))
        narrow->e_shoff = narrow->e_shnum = narrow->e_shstrndx = 0;
    else
        memcpy(image, &header, sizeof(header));

    struct elf_file *file;
    error_free(elf_file_from_image(image, size, path, &file));
    if (file)
        file->dynamic_bias = bias;
    return file;
}

/* The target runs while we copy, and may have put another library in this one's place. */
static bool is_still_mapped(struct target *target, const struct mapping *anchor)
{
    struct maps now = {0};
    AUTO_ERROR struct error *error = target_read_maps(target, &now);
    const struct mapping *there = error ? NULL : maps_find(&now, anchor->start);
    bool same = there && mappings_share_file(there, anchor) &&
                there->start - there->offset == anchor->start - anchor->offset;
    maps_free(&now);
    return same;
}

static void rebuild_from_memory(struct target *target, const struct maps *maps,
                                const struct mapping *anchor, const struct mapping *code,
                                struct loaded_file *loaded)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
    const struct mapping *first = find_header_mapping(maps, anchor);
    // A shared mapping may be a device's, where even a read has effects.
    if (!first || first->shared ||
        !read_headers(&target->memory, first->start, &header, segments)) {
        loaded->not_elf = true;
        return;
    }
    if (!find_bias(segments, header.e_phnum, maps, anchor, code, &loaded->bias))
        return;
    struct elf_file *file =
        copy_segments(&target->memory, header, segments, loaded->bias, anchor->path);
    loaded->too_large = !file;
    if (file && is_still_mapped(target, anchor))
        loaded->file = file;
    else
        elf_file_close(file);
}

static struct elf_file *copy_vdso(struct target *target, const struct mapping *mapping)
{
    size_t size = MIN(mapping->end - mapping->start, MAX_VDSO_SIZE);
    void *image = xmalloc(size);
    struct elf_file *file;
    size = target->memory.read(&target->memory, mapping->start, image, size);
    error_free(elf_file_from_image(image, size, mapping->path, &file));
    return file;
}

/* Pages that are not the file's own may as well be a JIT's that happen to lie next to it. */
static bool holds_same_code(struct target *target, const struct loaded_file *loaded,
                            const struct mapping *code)
{
    const struct elf_file *file = loaded->file;
    uint64_t address = first_code_in(file->segments, file->segment_count, loaded->bias, code);
    struct span expected = elf_file_at(file, address - loaded->bias);
    uint8_t found[256];
    size_t size = MIN(sizeof(found), MIN(expected.size, code->end - address));
    return size && memory_read(&target->memory, address, found, size) &&
           memcmp(found, expected.bytes, size) == 0;
}

static bool measure_extent(struct loaded_file *loaded)
{
    loaded->start = UINT64_MAX;
    for (size_t i = 0; i < loaded->file->segment_count; i++) {
        const Elf64_Phdr *segment = &loaded->file->segments[i];
        uint64_t start = loaded->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD) {
            loaded->start = MIN(loaded->start, align_down(start, page_size()));
            loaded->end = MAX(loaded->end, start + segment->p_memsz);
        }
    }
    return loaded->start < loaded->end;
}

static bool place(struct target *target, const struct maps *maps, const struct mapping *anchor,
                  const struct mapping *code, struct loaded_file *loaded)
{
    const struct elf_file *file = loaded->file;
    return file->header.e_machine == target->arch->elf_machine &&
           elf_word_size(&file->header) == target->arch->word_size &&
           find_bias(file->segments, file->segment_count, maps, anchor, code, &loaded->bias) &&
           (anchor == code || holds_same_code(target, loaded, code)) && measure_extent(loaded);
}

/*
 * Whether the file is mapped as a loader maps it, segment by segment. Then it has no write lease,
 * which is given only to the sole opener of a file.
 */
static bool is_loaders_work(struct target *target, const struct maps *maps,
                            const struct mapping *anchor, const struct mapping *code)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
    uint64_t bias = 0;
    const struct mapping *first = find_header_mapping(maps, anchor);
    if (!first || first->shared ||
        !read_headers(&target->memory, first->start, &header, segments) ||
        !find_bias(segments, header.e_phnum, maps, anchor, code, &bias))
        return false;
    bool has_data = false;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        if (segment->p_type != PT_LOAD || !segment->p_filesz)
            continue;
        if (!segments_in_place(segment, 1, bias, maps, anchor))
            return false;
        has_data |= maps_find(maps, bias + segment->p_vaddr) != code;
    }
    return has_data;
}

/* V8 maps a part of its own code a second time. Asking the kernel about leases takes 10 ms. */
static bool may_be_leased(struct target *target, const struct maps *maps,
                          const struct mapping *anchor, const struct mapping *code)
{
    if (is_loaders_work(target, maps, anchor, code))
        return false;
    size_t tries = 0;
    VECTOR_EACH (other, &maps->list)
        if (other->executable && mappings_share_file(other, anchor) && tries++ < MAX_SEGMENTS &&
            is_loaders_work(target, maps, other, other))
            return false;
    return true;
}

struct loaded_file loaded_file_open(struct target *target, const struct maps *maps,
                                    const struct mapping *anchor, const struct mapping *code)
{
    struct loaded_file loaded = {0};
    if (!anchor->inode) {
        loaded.file = copy_vdso(target, anchor);
    } else {
        int fd = target_open_mapped_file(target, anchor, may_be_leased(target, maps, anchor, code));
        loaded.open_errno = fd < 0 ? errno : 0;
        if (fd >= 0)
            error_free(elf_file_open(fd, anchor->path, &loaded.file));
        if (!loaded.file)
            rebuild_from_memory(target, maps, anchor, code, &loaded);
    }
    if (loaded.file && !place(target, maps, anchor, code, &loaded)) {
        elf_file_close(loaded.file);
        loaded.file = NULL;
    }
    return loaded;
}

/* On btrfs and overlayfs two files can show the same numbers. The first page has the build ID. */
static bool starts_alike(struct target *target, const struct mapping *first,
                         const struct elf_file *file)
{
    uint8_t in_memory[KIB];
    size_t size = MIN(sizeof(in_memory), file->size);
    return first && !first->shared && memory_read(&target->memory, first->start, in_memory, size) &&
           memcmp(in_memory, file->bytes, size) == 0;
}

struct loaded_file loaded_file_reuse(struct target *target, const struct maps *maps,
                                     const struct mapping *anchor, const struct mapping *code,
                                     struct elf_file *file)
{
    struct loaded_file loaded = {file};
    bool is_same = (file->owned_image && anchor->inode) ||
                   starts_alike(target, find_header_mapping(maps, anchor), file);
    return is_same && place(target, maps, anchor, code, &loaded) ? loaded : (struct loaded_file){0};
}
