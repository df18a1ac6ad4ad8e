#include "modules/symtab.h"

#include "base/guard.h"
#include "modules/dynamic.h"

#define ALWAYS_AFFORDABLE (384 * KIB)
#define SYMBOLS_PER_BUCKET 8
#define MOST_SYMBOLS (UINT32_MAX - 1)

static inline bool names_an_address(const Elf64_Sym *entry)
{
    unsigned type = ELF64_ST_TYPE(entry->st_info);
    if (entry->st_shndx == SHN_UNDEF || entry->st_shndx == SHN_ABS || !entry->st_name)
        return false;
    return type != STT_SECTION && type != STT_FILE;
}

static GElf_Shdr section_of(const struct symbol_source *source, const Elf64_Sym *entry)
{
    GElf_Shdr section = {0};
    gelf_getshdr(elf_getscn(source->file->elf, entry->st_shndx), &section);
    return section;
}

/* With its address as the value. It touches no name, since that would fault in all the strings. */
__attribute__((always_inline)) static inline const struct symbol_source *
read_entry(const struct symtab *table, size_t index, Elf64_Sym *entry)
{
    const struct symbol_source *source = table->sources.items;
    for (; index >= source->count; source++)
        index -= source->count;
    if (!elf_table_symbol(source->entries, source->word_size, index, entry) ||
        !names_an_address(entry) || entry->st_name >= source->strings.size)
        return NULL;
    if (source->file->header.e_type == ET_REL)
        entry->st_value += section_of(source, entry).sh_addr;
    return source;
}

bool symtab_symbol(const struct symtab *table, size_t index, struct symbol *symbol)
{
    Elf64_Sym entry;
    const struct symbol_source *source = read_entry(table, index, &entry);
    const char *name = source ? string_table_at(source->strings, entry.st_name) : NULL;
    if (!name)
        return false;
    *symbol = (struct symbol){entry.st_value,
                              entry.st_size,
                              name,
                              ELF64_ST_BIND(entry.st_info),
                              ELF64_ST_TYPE(entry.st_info),
                              entry.st_value + entry.st_size};
    if (symbol->size)
        return true;
    GElf_Shdr section = section_of(source, &entry);
    if (source->is_full && (section.sh_flags & SHF_EXECINSTR) && name[0] != '$')
        symbol->end = section.sh_addr + section.sh_size;
    else if (symbol->type == STT_FUNC)
        symbol->end++;
    return true;
}

static struct symbol_source find_source(const struct elf_file *file, unsigned section_type)
{
    struct symbol_source source = {file, .word_size = elf_word_size(&file->header)};
    if (section_type == SHT_DYNSYM) {
        struct dynamic_tables tables = dynamic_tables_read(file);
        source.entries = tables.symbols;
        source.strings = tables.strings;
        source.count = dynamic_symbol_count(&tables);
        return source;
    }
    GElf_Shdr header, strings;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type == section_type &&
            gelf_getshdr(elf_getscn(file->elf, header.sh_link), &strings)) {
            source.entries = elf_file_section_bytes(file, &header);
            source.strings = elf_file_section_bytes(file, &strings);
            source.count = source.entries.size / elf_symbol_size(source.word_size);
            source.is_full = true;
            break;
        }
    }
    return source;
}

bool symtab_add(struct symtab *table, const struct elf_file *file, unsigned section_type)
{
    struct symbol_source source = find_source(file, section_type);
    source.count = MIN(source.count, MOST_SYMBOLS - table->count);
    struct symtab alone = {.sources = {.items = &source, .count = 1}, source.count};
    struct symbol symbol;
    for (size_t i = 0; i < source.count; i++) {
        if (symtab_symbol(&alone, i, &symbol)) {
            vector_push(&table->sources, source);
            table->count += source.count;
            return true;
        }
    }
    return false;
}

/* The value of a thread-local symbol is an offset. */
static inline bool read_placed_entry(const struct symtab *table, size_t index, Elf64_Sym *entry)
{
    return read_entry(table, index, entry) && ELF64_ST_TYPE(entry->st_info) != STT_TLS;
}

static size_t bucket_of(const struct symtab *table, uint64_t address)
{
    return MIN((MAX(address, table->lowest) - table->lowest) >> table->shift,
               table->buckets.count - 1);
}

/* Sorting copies of the symbols would take longer than the rest of a dump. */
bool symtab_index(struct symtab *table)
{
    size_t bucket_count = table->count / SYMBOLS_PER_BUCKET + 2;
    size_t bytes = table->count * sizeof(uint32_t) + bucket_count * sizeof(struct symbol_bucket);
    if (bytes > ALWAYS_AFFORDABLE && !guard_has_room(bytes))
        return false;
    Elf64_Sym entry;
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (size_t i = 0; i < table->count; i++) {
        if (read_placed_entry(table, i, &entry)) {
            lowest = MIN(lowest, entry.st_value);
            highest = MAX(highest, entry.st_value);
        }
    }
    if (lowest > highest)
        return true;
    table->lowest = lowest;
    while ((highest - lowest) >> table->shift >= bucket_count)
        table->shift++;
    table->previous = xreallocarray(NULL, table->count, sizeof(*table->previous));
    for (uint64_t i = 0; i <= (highest - lowest) >> table->shift; i++)
        vector_push(&table->buckets, (struct symbol_bucket){0});
    for (size_t i = 0; i < table->count; i++) {
        if (!read_placed_entry(table, i, &entry))
            continue;
        struct symbol_bucket *bucket = &table->buckets.items[bucket_of(table, entry.st_value)];
        bucket->reach = MAX(bucket->reach, entry.st_value + entry.st_size);
        table->previous[i] = bucket->last;
        bucket->last = (uint32_t)i + 1;
    }
    for (size_t i = 1; i < table->buckets.count; i++)
        table->buckets.items[i].reach =
            MAX(table->buckets.items[i].reach, table->buckets.items[i - 1].reach);
    return true;
}

/* Goes through a bucket from its last symbol. *cursor starts as 0. */
static bool next_in_bucket(const struct symtab *table, size_t bucket, size_t *cursor,
                           struct symbol *symbol)
{
    do
        *cursor = *cursor ? table->previous[*cursor - 1] : table->buckets.items[bucket].last;
    while (*cursor && !symtab_symbol(table, *cursor - 1, symbol));
    return *cursor;
}

bool symtab_next_at(const struct symtab *table, uint64_t address, size_t *cursor,
                    struct symbol *symbol)
{
    while (table->buckets.count && next_in_bucket(table, bucket_of(table, address), cursor, symbol))
        if (symbol->address == address)
            return true;
    return false;
}

static int binding_rank(const struct symbol *symbol)
{
    return symbol->binding == STB_LOCAL ? 0 : symbol->binding == STB_WEAK ? 1 : 2;
}

/* Sized before sizeless, the nearer start, global before weak before local, then the smaller. */
static bool is_as_good(const struct symbol *symbol, const struct symbol *best)
{
    if (!symbol->size != !best->size)
        return symbol->size;
    if (symbol->address != best->address)
        return symbol->address > best->address;
    if (binding_rank(symbol) != binding_rank(best))
        return binding_rank(symbol) > binding_rank(best);
    return symbol->size <= best->size;
}

/* A label ends at the next symbol, and covers nothing where a symbol with a size stands too. */
static uint64_t end_of_label(const struct symtab *table, const struct symbol *label)
{
    uint64_t end = UINT64_MAX;
    struct symbol other;
    for (size_t bucket = bucket_of(table, label->address);
         bucket < table->buckets.count && end == UINT64_MAX; bucket++)
        for (size_t cursor = 0; next_in_bucket(table, bucket, &cursor, &other);)
            if (other.address > label->address || (other.address == label->address && other.size))
                end = MIN(end, other.address);
    return MIN(end, label->end);
}

bool symtab_find(const struct symtab *table, uint64_t address, struct symbol *found)
{
    struct symbol best = {0}, symbol;
    bool has_passed_one = false;
    size_t bucket = table->buckets.count ? bucket_of(table, address) + 1 : 0;
    while (bucket-- > 0 && !best.size &&
           (!has_passed_one || table->buckets.items[bucket].reach > address)) {
        for (size_t cursor = 0; next_in_bucket(table, bucket, &cursor, &symbol);) {
            has_passed_one |= symbol.address <= address;
            if (symbol.address <= address && address < symbol.end &&
                (!best.name || is_as_good(&symbol, &best)))
                best = symbol;
        }
    }
    if (best.name && !best.size)
        best.end = end_of_label(table, &best);
    *found = best;
    return address < best.end;
}

static struct symbol best_named(const struct symtab *table, const char *name)
{
    struct symbol best = {0}, symbol;
    size_t length = strlen(name);
    Elf64_Sym entry;
    for (size_t i = 0; i < table->count; i++) {
        const struct symbol_source *source = read_entry(table, i, &entry);
        if (source && source->strings.bytes[entry.st_name] == (uint8_t)name[0] &&
            symtab_symbol(table, i, &symbol) && strncmp(symbol.name, name, length) == 0 &&
            (!symbol.name[length] || symbol.name[length] == '@') &&
            (!best.name || binding_rank(&symbol) > binding_rank(&best)))
            best = symbol;
    }
    return best;
}

const struct symbol *symtab_lookup(struct symtab *table, const char *name)
{
    size_t at = 0;
    while (at < table->lookups.count && strcmp(table->lookups.items[at].name, name) != 0)
        at++;
    if (at == table->lookups.count) {
        struct symbol found = best_named(table, name);
        vector_push(&table->lookups, (struct looked_up){xstrdup(name), found});
    }
    const struct symbol *symbol = &table->lookups.items[at].symbol;
    return symbol->name ? symbol : NULL;
}

void symtab_free(struct symtab *table)
{
    VECTOR_EACH (lookup, &table->lookups)
        free(lookup->name);
    vector_free(&table->lookups);
    vector_free(&table->sources);
    vector_free(&table->buckets);
    free(table->previous);
}
