#include "modules/module_set.h"

#include <errno.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/guard.h"
#include "modules/loaded_file.h"

#define MAX_TIME_TO_OPEN (5 * SECOND)
/* Past the deadline, since a report without names still needs its build IDs. */
#define GRACE (SECOND / 2)
/* How far from moved code a mapping of its file is sought. Padding may lie between. */
#define MAX_NEIGHBOUR_DISTANCE 2

struct update {
    struct module_set *set;
    struct target *target;
    const struct maps *maps;
    const struct debug_search *search;
    struct warnings *warnings;
    int64_t deadline;
    struct key_map other_files; /* those not worth another look */

    /* The file at hand. */
    const struct mapping *anchor, *code;
    struct module *reused; /* or NULL */
    struct loaded_file loaded;
};

static size_t count_starting_by(const struct module_set *set, uint64_t address)
{
    size_t low = 0, high = set->loaded.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->loaded.items[middle]->start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct module *innermost_reaching(struct module *module, uint64_t address)
{
    while (module && module->end <= address)
        module = module->enclosing;
    return module;
}

/* The kernel leaves the space between a program's or the loader's segments free for others. */
static bool lies_in_gap(struct address_range range, const struct module *module)
{
    for (size_t i = 0; i < module->file->segment_count; i++) {
        const Elf64_Phdr *segment = &module->file->segments[i];
        uint64_t start = module->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && start < range.end &&
            range.start < start + segment->p_memsz)
            return false;
    }
    return module->start < range.start && range.end < module->end;
}

struct module *module_set_find(const struct module_set *set, uint64_t address)
{
    size_t index = count_starting_by(set, address);
    struct module *module =
        index ? innermost_reaching(set->loaded.items[index - 1], address) : NULL;
    uint64_t page = address & -SMALL_PAGE;
    bool is_in_gap = module && module->file && module->file->segment_count &&
                     lies_in_gap((struct address_range){page, page + SMALL_PAGE}, module);
    return is_in_gap ? NULL : module;
}

/* Restores what module_set_find relies on. O(n), since few modules are out of place. */
static void put_in_order(struct module_set *set)
{
    struct module **items = set->loaded.items;
    for (size_t i = 1; i < set->loaded.count; i++) {
        struct module *module = items[i];
        size_t place = i;
        for (; place > 0 && items[place - 1]->start > module->start; place--)
            items[place] = items[place - 1];
        items[place] = module;
    }
    for (size_t i = 0; i < set->loaded.count; i++)
        items[i]->enclosing = i ? innermost_reaching(items[i - 1], items[i]->start) : NULL;
}

static bool maps_file_of(const struct mapping *mapping, const struct module *module)
{
    return mapping->inode == module->inode && mapping->device == module->device;
}

/* A file that was overwritten in place keeps its inode, but our mapping of it shows the change. */
static bool file_is_unchanged(const struct module *module)
{
    struct guard_subject subject = {GUARD_FILE, {module->guard_id[0], module->guard_id[1]}};
    if (module->damaged || guard_enter(subject, clock_now() + SECOND) != GUARD_OPEN)
        return true;
    AUTO_FREE(char) id = elf_file_build_id(module->file);
    guard_leave();
    return same_string(id, module->build_id);
}

static bool is_still_loaded(const struct module *module, const struct mapping *mapping)
{
    if (!mapping || !maps_file_of(mapping, module))
        return false;
    if (!module->inode)
        return same_string(mapping->path, module->path);
    return mapping->offset + (module->anchor - mapping->start) == module->anchor_offset &&
           file_is_unchanged(module);
}

static void drop_unloaded(struct update *update, struct module_set *unloaded)
{
    struct module_set *set = update->set;
    size_t kept = 0;
    VECTOR_EACH (entry, &set->loaded) {
        struct module *module = *entry;
        const struct mapping *mapping = maps_find(update->maps, module->anchor);
        if (is_still_loaded(module, mapping)) {
            module->deleted = mapping->deleted;
            set->loaded.items[kept++] = module;
        } else if (unloaded) {
            module->enclosing = NULL;
            vector_push(&unloaded->loaded, module);
        } else {
            module_free(module);
        }
    }
    set->loaded.count = kept;
    put_in_order(set);
}

/* A header can claim anything. Each module then keeps the side that its anchor is on. */
static void separate(struct module *lower, struct module *upper)
{
    if (lower->end <= upper->start || upper->end <= lower->start ||
        lies_in_gap((struct address_range){lower->start, lower->end}, upper) ||
        lies_in_gap((struct address_range){upper->start, upper->end}, lower))
        return;
    bool upper_fits = upper->start > lower->anchor;
    uint64_t border = upper_fits ? upper->start : MIN(lower->end, upper->anchor);
    lower->end = upper->start = border;
}

static void insert(struct module_set *set, struct module *module)
{
    VECTOR_EACH (other, &set->loaded) {
        if ((*other)->anchor < module->anchor)
            separate(*other, module);
        else
            separate(module, *other);
    }
    vector_push(&set->loaded, module);
    put_in_order(set);
}

/* A JIT may map a part of its own code a second time, amid the code that it generates. */
static bool is_lone_part(const struct maps *maps, const struct mapping *part, uint64_t file_start)
{
    const struct mapping *head = maps_find(maps, file_start);
    bool is_lone = part->executable && part->offset && file_start < part->start &&
                   !(head && mappings_share_file(head, part));
    for (const struct mapping *other = part - (part > maps->list.items);
         is_lone && other <= part + (part < vector_last(&maps->list)); other++)
        is_lone = other == part || !mappings_share_file(other, part);
    return is_lone;
}

static void add_module(struct update *update)
{
    const struct loaded_file *loaded = &update->loaded;
    const struct mapping *anchor = update->anchor;
    struct module *module = update->reused;
    if (!module)
        module = module_new(update->target->arch, loaded->file, anchor->path,
                            (uint64_t[]){anchor->device, anchor->inode}, update->search);
    module->bias = loaded->bias;
    module->search = update->search;
    module->time_spent = 0;
    module->start = MIN(loaded->start, anchor->start);
    module->end = MAX(loaded->end, anchor->start + 1);
    if (is_lone_part(update->maps, anchor, loaded->start)) {
        module->start = anchor->start;
        module->end = anchor->end;
    }
    module->deleted = anchor->deleted;
    module->device = anchor->device;
    module->inode = anchor->inode;
    module->anchor = anchor->start;
    module->anchor_offset = anchor->offset;
    module->scope = module_scope(update->target, module);
    uint64_t entry = target_auxv(update->target, AT_ENTRY);
    module->is_executable = entry >= module->start && entry < module->end;
    // For a core, src/target has said why the file is missing.
    if (!update->reused && loaded->file->owned_image && anchor->inode && !update->target->core &&
        loaded->open_errno != ENOTCONN) {
        warnings_add(&module->warnings, WARNING_NOTE, "module_from_memory",
                     "%s%s was read from memory, which holds only its exported names: %s",
                     module->path, module->deleted ? " (deleted)" : "",
                     loaded->open_errno ? file_strerror(loaded->open_errno)
                                        : "the file is damaged");
    }
    insert(update->set, module);
}

static bool reuse_module(struct update *update)
{
    struct module_pool *pool = update->set->pool;
    update->reused = pool ? module_pool_take(pool, update->target, update->anchor) : NULL;
    if (!update->reused)
        return false;
    update->loaded = file_is_unchanged(update->reused)
                         ? loaded_file_reuse(update->target, update->maps, update->anchor,
                                             update->code, update->reused->file)
                         : (struct loaded_file){0};
    if (update->loaded.file)
        return true;
    module_free(update->reused);
    update->reused = NULL;
    return false;
}

static bool try_anchor(struct update *update, const struct mapping *anchor,
                       const struct mapping *code)
{
    const struct module *holder = module_set_find(update->set, anchor->start);
    struct key key = KEY(anchor->device, anchor->inode);
    if ((holder && maps_file_of(anchor, holder)) || key_map_find(&update->other_files, key))
        return false;

    update->anchor = anchor;
    update->code = code;
    int64_t deadline = MIN(clock_now() + MAX_TIME_TO_OPEN, update->deadline);
    enum guard_result result = guard_enter(
        (struct guard_subject){GUARD_OPENING, {anchor->device, anchor->inode}}, deadline);
    if (result == GUARD_OPEN) {
        if (!reuse_module(update))
            update->loaded = loaded_file_open(update->target, update->maps, anchor, code);
        guard_leave();
    } else {
        warnings_add(update->warnings, WARNING_NOTE, "module_damaged", "reading %s %s",
                     anchor->path, guard_result_text(result));
        update->loaded = (struct loaded_file){.not_elf = true};
    }
    if (update->loaded.too_large)
        warnings_add(update->warnings, WARNING_NOTE, "module_unreadable",
                     "%s cannot be opened, and is too large to copy from memory", anchor->path);
    if (update->loaded.open_errno == ENOTCONN)
        warnings_add(update->warnings, WARNING_NOTE, "module_unreadable",
                     "%s gives no names, since its file system does not answer", anchor->path);
    if (update->loaded.not_elf || update->loaded.too_large)
        key_map_put(&update->other_files, key, true);
    if (update->loaded.file)
        add_module(update);
    return update->loaded.file;
}

/* Some programs move their code onto huge pages, which leaves only their data mapping the file. */
static void try_neighbours(struct update *update, size_t index)
{
    const struct mapping *list = update->maps->list.items, *code = &list[index];
    for (size_t distance = 1; distance <= MAX_NEIGHBOUR_DISTANCE; distance++) {
        size_t sides[] = {index - distance, index + distance};
        for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
            if (sides[i] >= update->maps->list.count)
                continue;
            const struct mapping *anchor = &list[sides[i]];
            if (anchor->inode && !anchor->shared && !anchor->executable &&
                try_anchor(update, anchor, code))
                return;
        }
    }
}

static bool has_time(struct update *update)
{
    if (!deadline_passed(update->deadline))
        return true;
    warnings_add(update->warnings, WARNING_NOTE, "names_deadline",
                 "no time was left to open all the modules; raise --timeout");
    return false;
}

void module_set_update(struct module_set *set, struct target *target, const struct maps *maps,
                       const struct debug_search *search, struct module_set *unloaded,
                       struct warnings *warnings)
{
    struct update update = {set, target, maps, search, warnings, NO_DEADLINE};
    if (search && search->deadline != NO_DEADLINE)
        update.deadline = search->deadline + GRACE;
    drop_unloaded(&update, unloaded);
    VECTOR_EACH (mapping, &maps->list)
        if (mapping->executable && (mapping->inode || same_string(mapping->path, "[vdso]")) &&
            has_time(&update))
            try_anchor(&update, mapping, mapping);
    for (size_t i = 0; i < maps->list.count; i++) {
        const struct mapping *mapping = &maps->list.items[i];
        if (mapping->executable && !module_set_find(set, mapping->start) && has_time(&update))
            try_neighbours(&update, i);
    }
    key_map_free(&update.other_files);
}

struct module *module_set_named(const struct module_set *set, const char *prefix)
{
    VECTOR_EACH (module, &set->loaded)
        if (starts_with(path_basename((*module)->path), prefix))
            return *module;
    return NULL;
}

struct module *module_set_executable(const struct module_set *set)
{
    VECTOR_EACH (module, &set->loaded)
        if ((*module)->is_executable)
            return *module;
    return NULL;
}

struct module *module_set_find_export(const struct module_set *set, const char *name,
                                      struct symbol_match *match)
{
    VECTOR_EACH (module, &set->loaded)
        if (module_find_export(*module, name, match))
            return *module;
    return NULL;
}

void module_set_free(struct module_set *set)
{
    VECTOR_EACH (module, &set->loaded) {
        if (set->pool)
            module_pool_put(set->pool, *module);
        else
            module_free(*module);
    }
    vector_free(&set->loaded);
}
