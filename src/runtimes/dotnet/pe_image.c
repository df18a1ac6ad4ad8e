#include "runtimes/dotnet/pe_image.h"

#define PE_HEADER_POINTER 0x3c
#define PE_SIGNATURE 0x4550
#define PE32_PLUS_MAGIC 0x20b
#define PE32_DIRECTORIES 96
#define PE32_PLUS_DIRECTORIES 112
#define DEBUG_DIRECTORY 6
#define MAX_DEBUG_ENTRIES 32
#define CLI_DIRECTORY 14
#define CLI_HEADER_METADATA 8
#define MAX_SECTIONS 96

struct pe_header {
    uint32_t signature;
    uint16_t machine;
    uint16_t section_count;
    uint32_t unused[3];
    uint16_t optional_size;
    uint16_t characteristics;
};

struct pe_section {
    char name[8];
    uint32_t virtual_size;
    uint32_t virtual_address;
    uint32_t file_size;
    uint32_t file_offset;
    uint32_t unused[4];
};

struct pe_directory {
    uint32_t virtual_address;
    uint32_t size;
};

struct pe_reader {
    struct memory *memory;
    const struct pe_image *image;
    uint64_t sections;
    unsigned section_count;
};

/* 0 if it is in no section. */
static uint64_t locate(const struct pe_reader *reader, uint32_t virtual_address)
{
    if (reader->image->mapped)
        return reader->image->base + virtual_address;
    for (unsigned i = 0; i < reader->section_count; i++) {
        struct pe_section section;
        if (!memory_read(reader->memory, reader->sections + i * sizeof(section), &section,
                         sizeof(section)))
            break;
        uint32_t offset = virtual_address - section.virtual_address;
        if (virtual_address >= section.virtual_address && offset < section.file_size)
            return reader->image->base + section.file_offset + offset;
    }
    return 0;
}

static bool find_directory(struct pe_reader *reader, unsigned number, struct pe_directory *found)
{
    struct memory *memory = reader->memory;
    uint64_t base = reader->image->base;
    uint32_t header_offset;
    struct pe_header header;
    if (!memory_read_u32(memory, base + PE_HEADER_POINTER, &header_offset) ||
        !memory_read(memory, base + header_offset, &header, sizeof(header)) ||
        header.signature != PE_SIGNATURE)
        return false;

    uint64_t optional = base + header_offset + sizeof(header);
    reader->sections = optional + header.optional_size;
    reader->section_count = MIN(header.section_count, MAX_SECTIONS);
    uint16_t magic;
    if (!memory_read(memory, optional, &magic, sizeof(magic)))
        return false;
    uint64_t directories =
        optional + (magic == PE32_PLUS_MAGIC ? PE32_PLUS_DIRECTORIES : PE32_DIRECTORIES);
    return memory_read(memory, directories + number * sizeof(*found), found, sizeof(*found));
}

bool pe_image_find_metadata(struct memory *memory, const struct pe_image *image,
                            struct address_range *metadata)
{
    struct pe_reader reader = {memory, image};
    struct pe_directory cli, root;
    if (!find_directory(&reader, CLI_DIRECTORY, &cli) ||
        !memory_read(memory, locate(&reader, cli.virtual_address) + CLI_HEADER_METADATA, &root,
                     sizeof(root)))
        return false;
    metadata->start = locate(&reader, root.virtual_address);
    metadata->end = metadata->start + root.size;
    return metadata->start >= image->base && metadata->end <= image->base + image->size;
}

bool pe_image_find_debug(struct memory *memory, const struct pe_image *image, uint32_t type,
                         struct pe_debug_entry *found)
{
    struct pe_reader reader = {memory, image};
    struct pe_directory debug;
    struct {
        uint32_t flags, stamp, version, type, size, virtual_address, file_offset;
    } entry;
    if (!find_directory(&reader, DEBUG_DIRECTORY, &debug))
        return false;
    uint64_t at = locate(&reader, debug.virtual_address);
    for (size_t left = MIN(debug.size / sizeof(entry), MAX_DEBUG_ENTRIES);
         left-- && memory_read(memory, at, &entry, sizeof(entry)); at += sizeof(entry)) {
        *found = (struct pe_debug_entry){locate(&reader, entry.virtual_address), entry.size,
                                         entry.stamp};
        if (entry.type == type)
            return true;
    }
    return false;
}

uint64_t pe_image_locate(struct memory *memory, const struct pe_image *image,
                         uint32_t virtual_address)
{
    struct pe_reader reader = {memory, image};
    return find_directory(&reader, CLI_DIRECTORY, &(struct pe_directory){0})
               ? locate(&reader, virtual_address)
               : 0;
}
