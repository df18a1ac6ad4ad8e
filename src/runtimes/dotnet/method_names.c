#include "runtimes/dotnet/method_names.h"

#include "base/text.h"
#include "runtimes/dotnet/il_offsets.h"
#include "runtimes/dotnet/metadata.h"
#include "runtimes/dotnet/pe_image.h"

#define METHOD_KIND_MASK 7
#define METHOD_KIND_DYNAMIC 7
#define TOKEN_ROW_BITS 24
#define TYPE_ROW_SHIFT 8
#define LAYOUT_FLAG_MAPPED 1
#define MAX_NESTING 32

struct assembly {
    uint64_t image; /* 0 for one that was made by Reflection.Emit */
    bool readable;
    const char *name;
    struct metadata metadata;
    struct pe_image pe;
    bool was_pdb_sought;
    struct pdb *pdb; /* or NULL */
};

struct method_identity {
    bool dynamic; /* then it is in no metadata */
    uint64_t module;
    uint32_t type_row;
    uint32_t method_row;
};

uint64_t clr_canonical_type(const struct remote *clr, uint64_t type)
{
    uint64_t canonical = remote_get(clr, type, TYPE_CLASS);
    return canonical & 3 ? canonical & ~UINT64_C(3) : type;
}

static uint32_t row_of_type(const struct remote *clr, uint64_t type)
{
    return layout_has(clr->layout, OLD_TYPE_ROW)
               ? remote_get(clr, type, OLD_TYPE_ROW)
               : remote_get(clr, type, TYPE_FLAGS2) >> TYPE_ROW_SHIFT;
}

/*
 * In 8 a generic type belongs to the module of one of its arguments, and its own is in an optional
 * slot of its canonical form. Two such slots end the fixed part, and the rest follow the virtuals.
 */
static uint64_t module_of_type(const struct remote *clr, uint64_t type)
{
    enum { EARLIER_SLOTS = 0xf, ONLY_SECOND = 2, HAS_MODULE = 0x10, FIRST_SLOT = 6 };
    if (!layout_has(clr->layout, OLD_TYPE_ROW))
        return remote_get(clr, type, TYPE_MODULE);
    type = clr_canonical_type(clr, type);
    uint64_t flags = remote_get(clr, type, TYPE_FLAGS2);
    if (!(flags & HAS_MODULE))
        return remote_get(clr, type, TYPE_MODULE);
    uint64_t slot =
        (flags & EARLIER_SLOTS) == ONLY_SECOND ? 0 : __builtin_popcount(flags & EARLIER_SLOTS);
    if (slot >= 2)
        slot += (remote_get(clr, type, TYPE_VIRTUAL_COUNT) + 7) / 8;
    return remote_word(clr, type + (FIRST_SLOT + slot) * sizeof(type));
}

static bool read_identity(const struct remote *clr, uint64_t method,
                          struct method_identity *identity)
{
    /* Methods stand in chunks, whose header has their type and the top of their tokens. */
    uint64_t chunk =
        method - remote_size(clr, CHUNK_SIZE) -
        remote_get(clr, method, METHOD_CHUNK_INDEX) * remote_constant(clr, METHOD_ALIGNMENT);
    uint64_t type = remote_get(clr, chunk, CHUNK_TYPE);
    unsigned low_bits = remote_constant(clr, TOKEN_REMAINDER_BITS);
    uint64_t token = remote_get(clr, chunk, CHUNK_TOKEN) << low_bits |
                     (remote_get(clr, method, METHOD_TOKEN) & ((1U << low_bits) - 1));
    *identity = (struct method_identity){
        .dynamic =
            (remote_get(clr, method, METHOD_FLAGS) & METHOD_KIND_MASK) == METHOD_KIND_DYNAMIC,
        .module = module_of_type(clr, type),
        .type_row = row_of_type(clr, type),
        .method_row = token & ((1U << TOKEN_ROW_BITS) - 1),
    };
    return identity->module;
}

static bool find_image(const struct remote *clr, uint64_t module, struct pe_image *image)
{
    uint64_t loaded =
        REMOTE_CHAIN(clr, module, MODULE_ASSEMBLY_FILE, ASSEMBLY_FILE_IMAGE, IMAGE_LAYOUT);
    *image = (struct pe_image){remote_get(clr, loaded, LAYOUT_BASE),
                               remote_get(clr, loaded, LAYOUT_SIZE),
                               remote_get(clr, loaded, LAYOUT_FLAGS) & LAYOUT_FLAG_MAPPED};
    return image->base;
}

static struct assembly *open_assembly(const struct remote *clr, struct clr_assemblies *assemblies,
                                      uint64_t module)
{
    struct assembly *assembly = hash_map_pointer(&assemblies->by_module, module);
    if (assembly)
        return assembly;
    assembly = arena_alloc(&assemblies->arena, sizeof(*assembly));
    hash_map_put(&assemblies->by_module, module, (uintptr_t)assembly);

    struct pe_image image;
    if (!find_image(clr, module, &image))
        return assembly;
    struct address_range root;
    assembly->image = image.base;
    assembly->pe = image;
    assembly->readable = pe_image_find_metadata(clr->memory, &image, &root) &&
                         metadata_open(&assembly->metadata, clr->memory, root);
    char name[METADATA_MAX_NAME];
    if (assembly->readable && metadata_assembly_name(&assembly->metadata, name))
        assembly->name = arena_strdup(&assemblies->arena, name);
    return assembly;
}

/*
 * The body of an async method or iterator is MoveNext of a nested type <Method>d__N. Like the
 * runtime's own stack traces, this calls it by the name that it has in the source.
 */
static bool take_state_machine_name(const struct metadata_type *type, char *method)
{
    const char *end = strrchr(type->name, '>');
    if (!type->enclosing || strcmp(method, "MoveNext") != 0 || type->name[0] != '<' || !end ||
        end[1] != 'd' || end == type->name + 1)
        return false;
    *(char *)mempcpy(method, type->name + 1, end - type->name - 1) = '\0';
    return true;
}

static bool add_type_name(const struct metadata *metadata, uint32_t row, unsigned depth,
                          struct text *text)
{
    struct metadata_type type;
    if (depth > MAX_NESTING || !metadata_type(metadata, row, &type))
        return false;
    if (type.enclosing && !add_type_name(metadata, type.enclosing, depth + 1, text))
        return false;
    text_printf(text, "%s%s%s.", type.namespace, *type.namespace ? "." : "", type.name);
    return true;
}

static const char *full_name(const struct metadata *metadata,
                             const struct method_identity *identity, struct arena *arena)
{
    char method[METADATA_MAX_NAME];
    struct metadata_type type;
    if (!metadata_method_name(metadata, identity->type_row, identity->method_row, method) ||
        !metadata_type(metadata, identity->type_row, &type))
        return NULL;
    uint32_t owner = take_state_machine_name(&type, method) ? type.enclosing : identity->type_row;
    AUTO_TEXT struct text text = {0};
    if (!add_type_name(metadata, owner, 0, &text))
        return NULL;
    return arena_printf(arena, "%s%s", text_string(&text), method);
}

static struct clr_method_name name_dynamic(const struct remote *clr, uint64_t method,
                                           struct arena *arena)
{
    uint64_t address = remote_get(clr, method, DYNAMIC_METHOD_NAME);
    char name[METADATA_MAX_NAME];
    if (!memory_read_string(clr->memory, address, name, sizeof(name)) || !*name)
        return (struct clr_method_name){0};
    return (struct clr_method_name){.function = arena_strdup(arena, name),
                                    .is_stub = starts_with(name, "IL_STUB_")};
}

struct clr_method_name clr_name_method(const struct remote *clr, struct clr_assemblies *assemblies,
                                       uint64_t method, struct arena *arena)
{
    struct method_identity identity;
    if (!read_identity(clr, method, &identity))
        return (struct clr_method_name){.damaged = true};
    if (identity.dynamic)
        return name_dynamic(clr, method, arena);

    const struct assembly *assembly = open_assembly(clr, assemblies, identity.module);
    struct clr_method_name name = {.assembly = arena_strdup(arena, assembly->name),
                                   .image = assembly->image};
    if (assembly->readable)
        name.function = full_name(&assembly->metadata, &identity, arena);
    name.damaged = assembly->image && !name.function;
    return name;
}

static struct pdb *pdb_of(struct process *process, struct clr_assemblies *assemblies,
                          struct assembly *assembly)
{
    if (assembly->readable && !assembly->was_pdb_sought) {
        assembly->pdb = pdb_open(process, &assembly->pe);
        vector_push(&assemblies->pdbs, assembly->pdb);
    }
    assembly->was_pdb_sought = true;
    return assembly->pdb;
}

void clr_find_line(struct process *process, const struct remote *clr,
                   struct clr_assemblies *assemblies, const struct clr_code *code, uint64_t address,
                   struct arena *arena, struct code_name *name)
{
    struct method_identity identity;
    uint32_t il_offset;
    if (!read_identity(clr, code->method, &identity) || identity.dynamic ||
        !clr_il_offset(clr, code->debug_info, (uint32_t)(address - code->entry), &il_offset))
        return;
    struct pdb *pdb = pdb_of(process, assemblies, open_assembly(clr, assemblies, identity.module));
    if (pdb)
        pdb_find_line(pdb, identity.method_row, il_offset, arena, name);
}

/* Before it suspends, MoveNext does `state = local = N`: a constant, dup, stloc.0 and stfld. */
static bool find_suspension(struct memory *memory, uint64_t method, uint32_t state,
                            uint32_t *il_offset)
{
    enum {
        LOAD_0 = 0x16,
        LOAD_BYTE = 0x1f,
        LOAD_WORD = 0x20,
        FAT_HEADER = 3,
        FAT_HEADER_SIZE = 12
    };
    uint32_t header[2];
    if (!memory_read(memory, method, header, sizeof(header)) || (header[0] & 3) != FAT_HEADER ||
        header[1] > MIB)
        return false;
    uint8_t wanted[8] = {state <= 8 ? LOAD_0 + state : state <= INT8_MAX ? LOAD_BYTE : LOAD_WORD};
    size_t size = state <= 8 ? 0 : state <= INT8_MAX ? 1 : sizeof(state);
    memcpy(mempcpy(wanted + 1, &state, size), (uint8_t[]){0x25, 0x0a, 0x7d}, 3);
    AUTO_FREE(uint8_t) code = xmalloc(header[1] + 1);
    const uint8_t *found = memory_read(memory, method + FAT_HEADER_SIZE, code, header[1])
                               ? memmem(code, header[1], wanted, size + 4)
                               : NULL;
    *il_offset = found ? (uint32_t)(found - code) : 0;
    return found;
}

struct logical_frame clr_place_of_await(struct process *process, const struct remote *clr,
                                        struct clr_assemblies *assemblies, uint64_t machine,
                                        uint32_t state)
{
    struct method_identity identity = {.module = module_of_type(clr, machine),
                                       row_of_type(clr, machine)};
    struct assembly *assembly = open_assembly(clr, assemblies, identity.module);
    struct logical_frame frame = {.origin = CLR_LABEL, assembly->name};
    uint32_t address, il_offset;
    if (!assembly->readable || !(identity.method_row = metadata_find_method(
                                     &assembly->metadata, identity.type_row, "MoveNext", &address)))
        return frame;
    frame.name.function = full_name(&assembly->metadata, &identity, &assemblies->arena);
    struct pdb *pdb = pdb_of(process, assemblies, assembly);
    if (pdb && find_suspension(clr->memory, pe_image_locate(clr->memory, &assembly->pe, address),
                               state, &il_offset))
        pdb_find_line(pdb, identity.method_row, il_offset, &assemblies->arena, &frame.name);
    return frame;
}

static const struct metadata *metadata_of(const struct remote *clr,
                                          struct clr_assemblies *assemblies, uint64_t type)
{
    uint64_t module = module_of_type(clr, type);
    const struct assembly *assembly = module ? open_assembly(clr, assemblies, module) : NULL;
    return assembly && assembly->readable ? &assembly->metadata : NULL;
}

const char *clr_name_type(const struct remote *clr, struct clr_assemblies *assemblies,
                          uint64_t type, struct arena *arena)
{
    const struct metadata *metadata = metadata_of(clr, assemblies, type);
    AUTO_TEXT struct text text = {0};
    return metadata && add_type_name(metadata, row_of_type(clr, type), 0, &text)
               ? arena_strndup(arena, text.bytes, text.length - 1)
               : NULL;
}

uint32_t clr_field_offset(const struct remote *clr, struct clr_assemblies *assemblies,
                          uint64_t type, const char *wanted)
{
    struct key key = {{type}, {wanted}};
    const uint64_t *known = key_map_find(&assemblies->field_offsets, key);
    if (known)
        return (uint32_t)*known;
    struct {
        uint64_t type;
        uint32_t row : TOKEN_ROW_BITS, flags : 8, offset : 27, kind : 5;
    } field; // Its layout is not published, but it names its type.
    type = clr_canonical_type(clr, type);
    const struct metadata *metadata = metadata_of(clr, assemblies, type);
    uint64_t class = remote_get(clr, type, TYPE_CLASS), at = remote_get(clr, class, CLASS_FIELDS);
    // 8 keeps a hash of the name above the row.
    uint32_t offset = 0, row_mask = layout_has(clr->layout, OLD_TYPE_ROW) ? 0x1ffff : UINT32_MAX;
    char name[METADATA_MAX_NAME];
    for (uint64_t left = metadata ? remote_get(clr, class, CLASS_FIELD_COUNT) : 0;
         !offset && left-- && memory_read(clr->memory, at, &field, sizeof(field)) &&
         field.type == type;
         at += sizeof(field))
        if (metadata_field_name(metadata, field.row & row_mask, name) && same_string(name, wanted))
            offset = field.offset + sizeof(uint64_t);
    key_map_put(&assemblies->field_offsets, key, offset);
    return offset;
}

void clr_assemblies_free(struct clr_assemblies *assemblies)
{
    VECTOR_EACH (pdb, &assemblies->pdbs)
        pdb_free(*pdb);
    vector_free(&assemblies->pdbs);
    key_map_free(&assemblies->field_offsets);
    hash_map_free(&assemblies->by_module);
    arena_free(&assemblies->arena);
}
