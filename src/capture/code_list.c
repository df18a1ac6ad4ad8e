#include "capture/code_list.h"

struct code_list code_list_of(const struct maps *maps)
{
    struct code_list codes = {0};
    VECTOR_EACH (mapping, &maps->list)
        if (mapping->executable && mapping->inode && !mapping->shared)
            vector_push(&codes.list, (struct file_code){mapping->start, mapping->end,
                                                        mapping->offset, mapping->inode});
    return codes;
}

static bool overlap(const struct file_code *left, const struct file_code *right)
{
    return left->start < right->end && right->start < left->end;
}

void code_list_add(struct code_list *codes, struct file_code code)
{
    size_t kept = 0;
    VECTOR_EACH (old, &codes->list)
        if (!overlap(old, &code))
            codes->list.items[kept++] = *old;
    codes->list.count = kept;
    vector_push(&codes->list, code);
}

static bool is_replaced(const struct file_code *code, const struct code_list *newer)
{
    for (size_t i = 0; newer && i < newer->list.count; i++)
        if (overlap(code, &newer->list.items[i]))
            return true;
    return false;
}

bool code_list_is_in(const struct code_list *codes, const struct code_list *newer,
                     const struct maps *maps)
{
    VECTOR_EACH (code, &codes->list) {
        const struct mapping *now = maps_find(maps, code->start);
        bool is_same = now && now->executable && now->inode == code->inode &&
                       now->start - now->offset == code->start - code->offset;
        if (!is_same && !is_replaced(code, newer))
            return false;
    }
    return true;
}
