#include "report/intern.h"

size_t intern(struct intern_table *table, const char *string)
{
    uint64_t hash = hash_string(0, string);
    for (const uint64_t *number; (number = hash_map_find(&table->by_hash, hash)); hash++)
        if (same_string(table->strings.items[*number], string))
            return *number;
    hash_map_put(&table->by_hash, hash, table->strings.count);
    vector_push(&table->strings, arena_strdup(&table->arena, string));
    return table->strings.count - 1;
}

void intern_table_free(struct intern_table *table)
{
    vector_free(&table->strings);
    hash_map_free(&table->by_hash);
    arena_free(&table->arena);
}

void add_key_field(struct text *key, const char *string)
{
    if (string)
        text_printf(key, "%zu:%s", strlen(string), string);
    else
        text_add_char(key, '-');
}
