#include "modules/dynamic.h"

#include "base/text.h"

#define MAX_CHAIN_LENGTH 100000

static struct span table_at(const struct elf_file *file, uint64_t address)
{
    struct span table = elf_file_at(file, address - file->dynamic_bias);
    return table.size ? table : elf_file_at(file, address);
}

struct dynamic_tables dynamic_tables_read(const struct elf_file *file)
{
    struct dynamic_tables tables = {.word_size = elf_word_size(&file->header)};
    const Elf64_Phdr *segment = elf_file_segment(file, PT_DYNAMIC);
    if (!segment)
        return tables;
    struct span entries = elf_file_at(file, segment->p_vaddr);
    size_t strings_size = 0;
    for (size_t at = 0, word = tables.word_size;; at += 2 * word) {
        Elf64_Dyn entry = {(Elf64_Sxword)span_word(entries, at, word),
                           {span_word(entries, at + word, word)}};
        if (entry.d_tag == DT_NULL)
            break;
        if (entry.d_tag == DT_SYMTAB)
            tables.symbols = table_at(file, entry.d_un.d_ptr);
        else if (entry.d_tag == DT_STRTAB)
            tables.strings = table_at(file, entry.d_un.d_ptr);
        else if (entry.d_tag == DT_STRSZ)
            strings_size = entry.d_un.d_val;
        else if (entry.d_tag == DT_GNU_HASH)
            tables.gnu_hash = table_at(file, entry.d_un.d_ptr);
        else if (entry.d_tag == DT_HASH)
            tables.sysv_hash = table_at(file, entry.d_un.d_ptr);
    }
    tables.strings.size = MIN(tables.strings.size, strings_size);
    return tables;
}

/* Positions are in words. A chain entry is a hash, whose lowest bit marks the last. */
struct gnu_hash {
    size_t bucket_count, first_symbol, buckets, chains;
};

static struct gnu_hash gnu_hash_layout(const struct dynamic_tables *tables)
{
    struct span table = tables->gnu_hash;
    size_t bucket_count = MIN(word_or(table, 0, 0), table.size / sizeof(uint32_t));
    size_t buckets = 4 + tables->word_size / sizeof(uint32_t) * word_or(table, 2, 0);
    return (struct gnu_hash){bucket_count, word_or(table, 1, 0), buckets, buckets + bucket_count};
}

size_t dynamic_symbol_count(const struct dynamic_tables *tables)
{
    struct gnu_hash hash = gnu_hash_layout(tables);
    size_t count = word_or(tables->sysv_hash, 1, 0), last = 0;
    for (size_t i = 0; i < hash.bucket_count; i++)
        last = MAX(last, word_or(tables->gnu_hash, hash.buckets + i, 0));
    if (last && last >= hash.first_symbol) {
        while (!(word_or(tables->gnu_hash, hash.chains + last - hash.first_symbol, 1) & 1))
            last++;
        count = last + 1;
    }
    return MIN(count, tables->symbols.size / elf_symbol_size(tables->word_size));
}

static bool defines(const struct dynamic_tables *tables, size_t index, const char *name,
                    Elf64_Sym *symbol)
{
    return elf_table_symbol(tables->symbols, tables->word_size, index, symbol) &&
           symbol->st_shndx != SHN_UNDEF &&
           same_string(string_table_at(tables->strings, symbol->st_name), name);
}

static bool gnu_lookup(const struct dynamic_tables *tables, const char *name, Elf64_Sym *symbol)
{
    struct gnu_hash hash = gnu_hash_layout(tables);
    if (!hash.bucket_count)
        return false;
    uint32_t wanted = (uint32_t)elf_gnu_hash(name);
    size_t index = word_or(tables->gnu_hash, hash.buckets + wanted % hash.bucket_count, 0);
    for (uint32_t entry = 0; index && index >= hash.first_symbol && !(entry & 1); index++) {
        entry = word_or(tables->gnu_hash, hash.chains + index - hash.first_symbol, 1);
        if ((entry | 1) == (wanted | 1) && defines(tables, index, name, symbol))
            return true;
    }
    return false;
}

static bool sysv_lookup(const struct dynamic_tables *tables, const char *name, Elf64_Sym *symbol)
{
    size_t bucket_count = word_or(tables->sysv_hash, 0, 0);
    if (!bucket_count)
        return false;
    size_t index = word_or(tables->sysv_hash, 2 + elf_hash(name) % bucket_count, 0);
    for (size_t steps = 0; index && steps < MAX_CHAIN_LENGTH; steps++) {
        if (defines(tables, index, name, symbol))
            return true;
        index = word_or(tables->sysv_hash, 2 + bucket_count + index, 0);
    }
    return false;
}

bool dynamic_lookup(const struct dynamic_tables *tables, const char *name, Elf64_Sym *symbol)
{
    return (tables->gnu_hash.size ? gnu_lookup : sysv_lookup)(tables, name, symbol);
}
