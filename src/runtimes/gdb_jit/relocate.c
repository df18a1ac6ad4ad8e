#include "runtimes/gdb_jit/relocate.h"

#include "base/alloc.h"
#include "runtimes/gdb_jit/machine/abi.h"

#include <string.h>

struct object {
    uint8_t *image;
    size_t size;
    Elf64_Ehdr header;
    Elf64_Shdr *sections; /* a copy, which no relocation can reach */
};

bool jit_header_valid(const Elf64_Ehdr *header, size_t size)
{
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
           header->e_shentsize == sizeof(Elf64_Shdr) && header->e_shnum > 0 &&
           header->e_shoff <= size &&
           header->e_shnum <= (size - header->e_shoff) / sizeof(Elf64_Shdr);
}

/* NULL unless its bytes are all in the image. */
static Elf64_Shdr *stored_section(const struct object *object, size_t index)
{
    if (index == SHN_UNDEF || index >= object->header.e_shnum)
        return NULL;
    Elf64_Shdr *section = &object->sections[index];
    bool inside = section->sh_type != SHT_NOBITS && section->sh_offset <= object->size &&
                  section->sh_size <= object->size - section->sh_offset;
    return inside ? section : NULL;
}

static void place_symbols(const struct object *object, const Elf64_Shdr *table)
{
    for (size_t i = 0; i < table->sh_size / sizeof(Elf64_Sym); i++) {
        uint8_t *stored = object->image + table->sh_offset + i * sizeof(Elf64_Sym);
        Elf64_Sym symbol;
        memcpy(&symbol, stored, sizeof(symbol));
        if (symbol.st_shndx < object->header.e_shnum)
            symbol.st_value += object->sections[symbol.st_shndx].sh_addr;
        memcpy(stored, &symbol, sizeof(symbol));
    }
}

static const struct relocation_type *find_type(uint16_t machine, uint32_t type)
{
    const struct jit_abi *abi = jit_abi_for(arch_by_machine(machine));
    for (size_t i = 0; abi && i < ARRAY_SIZE(abi->relocations); i++)
        if (abi->relocations[i].type == type)
            return &abi->relocations[i];
    return NULL;
}

static bool apply(const struct object *object, const Elf64_Rela *relocation,
                  const Elf64_Shdr *symbols, const Elf64_Shdr *section)
{
    const struct relocation_type *type =
        find_type(object->header.e_machine, ELF64_R_TYPE(relocation->r_info));
    size_t index = ELF64_R_SYM(relocation->r_info);
    if (!type || index >= symbols->sh_size / sizeof(Elf64_Sym) ||
        relocation->r_offset > section->sh_size ||
        type->size > section->sh_size - relocation->r_offset)
        return false;

    Elf64_Sym symbol;
    memcpy(&symbol, object->image + symbols->sh_offset + index * sizeof(symbol), sizeof(symbol));
    uint64_t value = symbol.st_value + relocation->r_addend;
    if (type->relative)
        value -= section->sh_addr + relocation->r_offset;
    memcpy(object->image + section->sh_offset + relocation->r_offset, &value, type->size);
    return true;
}

static void apply_all(const struct object *object, const Elf64_Shdr *list)
{
    const Elf64_Shdr *symbols = stored_section(object, list->sh_link);
    Elf64_Shdr *section = stored_section(object, list->sh_info);
    if (!section || section->sh_flags & (SHF_EXECINSTR | SHF_WRITE))
        return;
    for (size_t i = 0; i < list->sh_size / sizeof(Elf64_Rela); i++) {
        Elf64_Rela relocation;
        memcpy(&relocation, object->image + list->sh_offset + i * sizeof(relocation),
               sizeof(relocation));
        if (!symbols || !apply(object, &relocation, symbols, section)) {
            section->sh_size = 0;
            return;
        }
    }
}

/* Sections that overlap could otherwise make the work quadratic. */
static bool for_sections(const struct object *object, uint32_t type,
                         void (*work)(const struct object *, const Elf64_Shdr *))
{
    size_t total = 0;
    for (size_t i = 0; i < object->header.e_shnum; i++) {
        const Elf64_Shdr *section = stored_section(object, i);
        if (!section || section->sh_type != type)
            continue;
        total += section->sh_size;
        if (total > object->size)
            return false;
        work(object, section);
    }
    return true;
}

/*
 * References into debug sections are offsets, wherever the JIT put those. A read-only section that
 * it did not load, as a rule .eh_frame, needs an address from which 32 bits reach the code.
 */
static void settle_addresses(const struct object *object)
{
    Elf64_Shdr *end = object->sections + object->header.e_shnum;
    uint64_t code_end = 0;
    for (const Elf64_Shdr *section = object->sections; section < end; section++)
        if (section->sh_flags & SHF_EXECINSTR && section->sh_addr)
            code_end = MAX(code_end, section->sh_addr + section->sh_size);
    for (Elf64_Shdr *section = object->sections; section < end; section++) {
        if (!(section->sh_flags & SHF_ALLOC))
            section->sh_addr = 0;
        else if (section->sh_flags == SHF_ALLOC && !section->sh_addr)
            section->sh_addr = align_up(code_end, 16);
    }
}

bool jit_relocate(uint8_t *image, size_t size)
{
    struct object object = {.image = image, .size = size};
    if (size < sizeof(object.header))
        return false;
    memcpy(&object.header, image, sizeof(object.header));
    if (!jit_header_valid(&object.header, size))
        return false;
    if (object.header.e_type != ET_REL)
        return true;

    size_t table_size = object.header.e_shnum * sizeof(Elf64_Shdr);
    AUTO_FREE(Elf64_Shdr) sections = xmalloc(table_size);
    object.sections = memcpy(sections, image + object.header.e_shoff, table_size);
    settle_addresses(&object);
    if (!for_sections(&object, SHT_SYMTAB, place_symbols) ||
        !for_sections(&object, SHT_RELA, apply_all))
        return false;
    object.header.e_type = ET_EXEC;
    memcpy(image + object.header.e_shoff, sections, table_size);
    memcpy(image, &object.header, sizeof(object.header));
    return true;
}
