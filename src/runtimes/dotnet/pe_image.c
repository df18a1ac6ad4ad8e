#include "runtimes/dotnet/pe_image.h"

#define PE_HEADER_POINTER 0x3c
#define PE_SIGNATURE 0x4550
#define PE32_PLUS_MAGIC 0x20b
#define PE32_DIRECTORIES 96
#define PE32_PLUS_DIRECTORIES 112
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

bool pe_image_find_metadata(struct memory *memory, const struct pe_image *image,
                            struct address_range *metadata)
{
    uint32_t header_offset;
    struct pe_header header;
    if (!memory_read_u32(memory, image->base + PE_HEADER_POINTER, &header_offset) ||
        !memory_read(memory, image->base + header_offset, &header, sizeof(header)) ||
        header.signature != PE_SIGNATURE)
        return false;

    uint64_t optional = image->base + header_offset + sizeof(header);
    struct pe_reader reader = {memory, image, optional + header.optional_size,
                               MIN(header.section_count, MAX_SECTIONS)};
    uint16_t magic;
    if (!memory_read(memory, optional, &magic, sizeof(magic)))
        return false;
    uint64_t directories =
        optional + (magic == PE32_PLUS_MAGIC ? PE32_PLUS_DIRECTORIES : PE32_DIRECTORIES);
    struct pe_directory cli, root;
    if (!memory_read(memory, directories + CLI_DIRECTORY * sizeof(cli), &cli, sizeof(cli)) ||
        !memory_read(memory, locate(&reader, cli.virtual_address) + CLI_HEADER_METADATA, &root,
                     sizeof(root)))
        return false;
    metadata->start = locate(&reader, root.virtual_address);
    metadata->end = metadata->start + root.size;
    return metadata->start >= image->base && metadata->end <= image->base + image->size;
}
