#include "runtimes/dotnet/metadata.h"

#define ROOT_SIGNATURE 0x424a5342
#define ROOT_VERSION_LENGTH 12
#define MAX_STREAMS 16
#define MAX_ROWS 0xffffff
#define HEAP_FLAG_EXTRA_DATA 0x40

/* A column's type: the number of the table that it indexes, or one of those that follow. */
// clang-format off
enum {
    MODULE, TYPE_REF, TYPE_DEF, FIELD_PTR, FIELD, METHOD_PTR, METHOD_DEF, PARAM_PTR, PARAM,
    INTERFACE_IMPL, MEMBER_REF, CONSTANT, CUSTOM_ATTRIBUTE, FIELD_MARSHAL, DECL_SECURITY,
    CLASS_LAYOUT, FIELD_LAYOUT, STANDALONE_SIG, EVENT_MAP, EVENT_PTR, EVENT, PROPERTY_MAP,
    PROPERTY_PTR, PROPERTY, METHOD_SEMANTICS, METHOD_IMPL, MODULE_REF, TYPE_SPEC, IMPL_MAP,
    FIELD_RVA, ENC_LOG, ENC_MAP, ASSEMBLY, ASSEMBLY_PROCESSOR, ASSEMBLY_OS, ASSEMBLY_REF,
    ASSEMBLY_REF_PROCESSOR, ASSEMBLY_REF_OS, FILE_TABLE, EXPORTED_TYPE, MANIFEST_RESOURCE,
    NESTED_CLASS, GENERIC_PARAM, METHOD_SPEC, GENERIC_PARAM_CONSTRAINT,
    DOCUMENT = 0x30, METHOD_DEBUG_INFORMATION,

    U16 = METADATA_TABLES, U32, STRING, GUID, BLOB,

    TYPE_DEF_OR_REF, HAS_CONSTANT, HAS_CUSTOM_ATTRIBUTE, HAS_FIELD_MARSHAL, HAS_DECL_SECURITY,
    MEMBER_REF_PARENT, HAS_SEMANTICS, METHOD_DEF_OR_REF, MEMBER_FORWARDED, IMPLEMENTATION,
    CUSTOM_ATTRIBUTE_TYPE, RESOLUTION_SCOPE,
};
// clang-format on

enum { TYPE_NAME = 1, TYPE_NAMESPACE = 2, TYPE_METHODS = 5 };
enum {
    METHOD_ADDRESS = 0,
    FIELD_NAME = 1,
    METHOD_NAME = 3,
    ASSEMBLY_NAME = 7,
    NESTED_TYPE = 0,
    NESTED_ENCLOSING = 1
};

#define IN(table) (UINT64_C(1) << (table))

/* An index into one of several tables spends some of its bits on saying which. */
static const struct {
    unsigned tag_bits;
    uint64_t tables;
} coded_indexes[] = {
    [TYPE_DEF_OR_REF] = {2, IN(TYPE_DEF) | IN(TYPE_REF) | IN(TYPE_SPEC)},
    [HAS_CONSTANT] = {2, IN(FIELD) | IN(PARAM) | IN(PROPERTY)},
    [HAS_CUSTOM_ATTRIBUTE] = {5, IN(METHOD_DEF) | IN(FIELD) | IN(TYPE_REF) | IN(TYPE_DEF) |
                                     IN(PARAM) | IN(INTERFACE_IMPL) | IN(MEMBER_REF) | IN(MODULE) |
                                     IN(DECL_SECURITY) | IN(PROPERTY) | IN(EVENT) |
                                     IN(STANDALONE_SIG) | IN(MODULE_REF) | IN(TYPE_SPEC) |
                                     IN(ASSEMBLY) | IN(ASSEMBLY_REF) | IN(FILE_TABLE) |
                                     IN(EXPORTED_TYPE) | IN(MANIFEST_RESOURCE) | IN(GENERIC_PARAM) |
                                     IN(GENERIC_PARAM_CONSTRAINT) | IN(METHOD_SPEC)},
    [HAS_FIELD_MARSHAL] = {1, IN(FIELD) | IN(PARAM)},
    [HAS_DECL_SECURITY] = {2, IN(TYPE_DEF) | IN(METHOD_DEF) | IN(ASSEMBLY)},
    [MEMBER_REF_PARENT] = {3, IN(TYPE_DEF) | IN(TYPE_REF) | IN(MODULE_REF) | IN(METHOD_DEF) |
                                  IN(TYPE_SPEC)},
    [HAS_SEMANTICS] = {1, IN(EVENT) | IN(PROPERTY)},
    [METHOD_DEF_OR_REF] = {1, IN(METHOD_DEF) | IN(MEMBER_REF)},
    [MEMBER_FORWARDED] = {1, IN(FIELD) | IN(METHOD_DEF)},
    [IMPLEMENTATION] = {2, IN(FILE_TABLE) | IN(ASSEMBLY_REF) | IN(EXPORTED_TYPE)},
    [CUSTOM_ATTRIBUTE_TYPE] = {3, IN(METHOD_DEF) | IN(MEMBER_REF)},
    [RESOLUTION_SCOPE] = {2, IN(MODULE) | IN(MODULE_REF) | IN(ASSEMBLY_REF) | IN(TYPE_REF)},
};

/* Tables follow each other with no offsets, so all up to the last that is used must be measured. */
static const uint8_t columns[METHOD_DEBUG_INFORMATION + 1][METADATA_MAX_COLUMNS] = {
    [MODULE] = {U16, STRING, GUID, GUID, GUID},
    [TYPE_REF] = {RESOLUTION_SCOPE, STRING, STRING},
    [TYPE_DEF] = {U32, STRING, STRING, TYPE_DEF_OR_REF, FIELD, METHOD_DEF},
    [FIELD_PTR] = {FIELD},
    [FIELD] = {U16, STRING, BLOB},
    [METHOD_PTR] = {METHOD_DEF},
    [METHOD_DEF] = {U32, U16, U16, STRING, BLOB, PARAM},
    [PARAM_PTR] = {PARAM},
    [PARAM] = {U16, U16, STRING},
    [INTERFACE_IMPL] = {TYPE_DEF, TYPE_DEF_OR_REF},
    [MEMBER_REF] = {MEMBER_REF_PARENT, STRING, BLOB},
    [CONSTANT] = {U16, HAS_CONSTANT, BLOB},
    [CUSTOM_ATTRIBUTE] = {HAS_CUSTOM_ATTRIBUTE, CUSTOM_ATTRIBUTE_TYPE, BLOB},
    [FIELD_MARSHAL] = {HAS_FIELD_MARSHAL, BLOB},
    [DECL_SECURITY] = {U16, HAS_DECL_SECURITY, BLOB},
    [CLASS_LAYOUT] = {U16, U32, TYPE_DEF},
    [FIELD_LAYOUT] = {U32, FIELD},
    [STANDALONE_SIG] = {BLOB},
    [EVENT_MAP] = {TYPE_DEF, EVENT},
    [EVENT_PTR] = {EVENT},
    [EVENT] = {U16, STRING, TYPE_DEF_OR_REF},
    [PROPERTY_MAP] = {TYPE_DEF, PROPERTY},
    [PROPERTY_PTR] = {PROPERTY},
    [PROPERTY] = {U16, STRING, BLOB},
    [METHOD_SEMANTICS] = {U16, METHOD_DEF, HAS_SEMANTICS},
    [METHOD_IMPL] = {TYPE_DEF, METHOD_DEF_OR_REF, METHOD_DEF_OR_REF},
    [MODULE_REF] = {STRING},
    [TYPE_SPEC] = {BLOB},
    [IMPL_MAP] = {U16, MEMBER_FORWARDED, STRING, MODULE_REF},
    [FIELD_RVA] = {U32, FIELD},
    [ENC_LOG] = {U32, U32},
    [ENC_MAP] = {U32},
    [ASSEMBLY] = {U32, U16, U16, U16, U16, U32, BLOB, STRING, STRING},
    [ASSEMBLY_PROCESSOR] = {U32},
    [ASSEMBLY_OS] = {U32, U32, U32},
    [ASSEMBLY_REF] = {U16, U16, U16, U16, U32, BLOB, STRING, STRING, BLOB},
    [ASSEMBLY_REF_PROCESSOR] = {U32, ASSEMBLY_REF},
    [ASSEMBLY_REF_OS] = {U32, U32, U32, ASSEMBLY_REF},
    [FILE_TABLE] = {U32, STRING, BLOB},
    [EXPORTED_TYPE] = {U32, U32, STRING, STRING, IMPLEMENTATION},
    [MANIFEST_RESOURCE] = {U32, U32, STRING, IMPLEMENTATION},
    [NESTED_CLASS] = {TYPE_DEF, TYPE_DEF},
    /* A PDB has none of those. */
    [DOCUMENT] = {BLOB, GUID, BLOB, GUID},
    [METHOD_DEBUG_INFORMATION] = {DOCUMENT, BLOB},
};

struct tables_header {
    uint32_t reserved;
    uint8_t version[2];
    uint8_t heap_flags; /* bits 0 to 2: indexes of strings, GUIDs and blobs are wide */
    uint8_t reserved_too;
    uint64_t present;
    uint64_t sorted;
};

static uint8_t column_size(const struct metadata *metadata, uint8_t heap_flags, uint8_t type)
{
    if (type == U16 || type == U32)
        return type == U16 ? 2 : 4;
    if (type >= STRING && type <= BLOB)
        return heap_flags >> (type - STRING) & 1 ? 4 : 2;
    if (type < METADATA_TABLES)
        return metadata->tables[type].row_count > UINT16_MAX ? 4 : 2;
    for (unsigned table = 0; table < METADATA_TABLES; table++) {
        if (coded_indexes[type].tables & IN(table) &&
            metadata->tables[table].row_count >> (16 - coded_indexes[type].tag_bits))
            return 4;
    }
    return 2;
}

static bool lay_out_tables(struct metadata *metadata, struct address_range stream)
{
    struct tables_header header;
    if (!memory_read(metadata->memory, stream.start, &header, sizeof(header)))
        return false;
    uint64_t at = stream.start + sizeof(header);
    for (unsigned i = 0; i < METADATA_TABLES; i++) {
        if (!(header.present & IN(i)))
            continue;
        uint32_t *count = &metadata->tables[i].row_count;
        if (!memory_read_u32(metadata->memory, at, count) || *count > MAX_ROWS)
            return false;
        at += sizeof(*count);
    }
    if (header.heap_flags & HEAP_FLAG_EXTRA_DATA)
        at += sizeof(uint32_t);
    for (unsigned i = 0; i < ARRAY_SIZE(columns); i++) {
        struct metadata_table *table = &metadata->tables[i];
        for (unsigned column = 0; column < METADATA_MAX_COLUMNS && columns[i][column]; column++) {
            table->column_size[column] =
                column_size(metadata, header.heap_flags, columns[i][column]);
            table->row_size += table->column_size[column];
        }
        table->start = at;
        at += (uint64_t)table->row_count * table->row_size;
    }
    return at <= stream.end;
}

bool metadata_open(struct metadata *metadata, struct memory *memory, struct address_range root)
{
    *metadata = (struct metadata){.memory = memory};
    uint32_t signature, version_length;
    uint16_t flags_and_count[2];
    uint64_t at = root.start + ROOT_VERSION_LENGTH;
    if (!memory_read_u32(memory, root.start, &signature) || signature != ROOT_SIGNATURE ||
        !memory_read_u32(memory, at, &version_length))
        return false;
    at += sizeof(version_length) + version_length;
    if (!memory_read(memory, at, flags_and_count, sizeof(flags_and_count)))
        return false;
    at += sizeof(flags_and_count);

    struct address_range tables = {0};
    for (unsigned i = 0; i < MIN(flags_and_count[1], MAX_STREAMS); i++) {
        uint32_t offset_and_size[2];
        char name[32];
        if (!memory_read(memory, at, offset_and_size, sizeof(offset_and_size)) ||
            !memory_read_string(memory, at + sizeof(offset_and_size), name, sizeof(name)))
            return false;
        at += sizeof(offset_and_size) + align_up(strlen(name) + 1, 4);
        uint64_t start = root.start + offset_and_size[0];
        struct address_range stream = {start, MIN(start + offset_and_size[1], root.end)};
        if (strcmp(name, "#Strings") == 0)
            metadata->strings = stream;
        else if (strcmp(name, "#Blob") == 0)
            metadata->blobs = stream;
        else if (strcmp(name, "#Pdb") == 0)
            metadata->pdb_id = stream.start;
        else if (strcmp(name, "#~") == 0 || strcmp(name, "#-") == 0)
            tables = stream;
    }
    return metadata->strings.start && tables.start && lay_out_tables(metadata, tables);
}

static bool read_cell(const struct metadata *metadata, unsigned table_number, uint32_t row,
                      unsigned column, uint32_t *value)
{
    const struct metadata_table *table = &metadata->tables[table_number];
    if (row == 0 || row > table->row_count)
        return false;
    uint64_t at = table->start + (uint64_t)(row - 1) * table->row_size;
    for (unsigned i = 0; i < column; i++)
        at += table->column_size[i];
    *value = 0;
    return memory_read(metadata->memory, at, value, table->column_size[column]);
}

static bool read_name(const struct metadata *metadata, unsigned table, uint32_t row,
                      unsigned column, char name[METADATA_MAX_NAME])
{
    uint32_t index;
    return read_cell(metadata, table, row, column, &index) &&
           memory_read_string(metadata->memory, metadata->strings.start + index, name,
                              METADATA_MAX_NAME) &&
           metadata->strings.start + index + strlen(name) < metadata->strings.end;
}

bool metadata_assembly_name(const struct metadata *metadata, char name[METADATA_MAX_NAME])
{
    return read_name(metadata, ASSEMBLY, 1, ASSEMBLY_NAME, name) && *name;
}

/* A type's methods run up to the first of the next type. */
static bool type_has_method(const struct metadata *metadata, uint32_t type, uint32_t method)
{
    /* With this indirection, which only editing leaves, the rows are in no order. */
    if (metadata->tables[METHOD_PTR].row_count)
        return true;
    uint32_t first, end = MAX_ROWS + 1;
    return read_cell(metadata, TYPE_DEF, type, TYPE_METHODS, &first) &&
           (type == metadata->tables[TYPE_DEF].row_count ||
            read_cell(metadata, TYPE_DEF, type + 1, TYPE_METHODS, &end)) &&
           first <= method && method < end;
}

bool metadata_method_name(const struct metadata *metadata, uint32_t type_row, uint32_t method_row,
                          char name[METADATA_MAX_NAME])
{
    return type_has_method(metadata, type_row, method_row) &&
           read_name(metadata, METHOD_DEF, method_row, METHOD_NAME, name) && *name;
}

uint32_t metadata_find_method(const struct metadata *metadata, uint32_t type_row,
                              const char *wanted, uint32_t *virtual_address)
{
    uint32_t row = 0;
    char name[METADATA_MAX_NAME];
    for (read_cell(metadata, TYPE_DEF, type_row, TYPE_METHODS, &row);
         metadata_method_name(metadata, type_row, row, name); row++)
        if (strcmp(name, wanted) == 0)
            return read_cell(metadata, METHOD_DEF, row, METHOD_ADDRESS, virtual_address) ? row : 0;
    return 0;
}

static bool find_enclosing(const struct metadata *metadata, uint32_t type, uint32_t *enclosing)
{
    *enclosing = 0;
    for (uint32_t low = 1, high = metadata->tables[NESTED_CLASS].row_count + 1; low < high;) {
        uint32_t middle = low + (high - low) / 2, nested;
        if (!read_cell(metadata, NESTED_CLASS, middle, NESTED_TYPE, &nested))
            return false;
        if (nested == type)
            return read_cell(metadata, NESTED_CLASS, middle, NESTED_ENCLOSING, enclosing);
        if (nested < type)
            low = middle + 1;
        else
            high = middle;
    }
    return true;
}

bool metadata_type(const struct metadata *metadata, uint32_t row, struct metadata_type *type)
{
    return read_name(metadata, TYPE_DEF, row, TYPE_NAME, type->name) && *type->name &&
           read_name(metadata, TYPE_DEF, row, TYPE_NAMESPACE, type->namespace) &&
           find_enclosing(metadata, row, &type->enclosing);
}

bool metadata_field_name(const struct metadata *metadata, uint32_t row,
                         char name[METADATA_MAX_NAME])
{
    return read_name(metadata, FIELD, row, FIELD_NAME, name);
}

/* The first byte's top bits say whether it has 7, 14 or 29 bits. */
static uint32_t blob_number(struct blob *blob, unsigned *bits)
{
    uint8_t bytes[4] = {0};
    size_t got = blob->at < blob->end ? blob->memory->read(blob->memory, blob->at, bytes,
                                                           MIN(blob->end - blob->at, 4))
                                      : 0;
    size_t size = bytes[0] < 0x80 ? 1 : bytes[0] < 0xc0 ? 2 : 4;
    uint32_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    *bits = size == 4 ? 29 : 7 * size;
    blob->has_failed |= got < size;
    blob->at += size;
    return value & ((1U << *bits) - 1);
}

uint32_t blob_unsigned(struct blob *blob)
{
    unsigned bits;
    return blob_number(blob, &bits);
}

int32_t blob_signed(struct blob *blob)
{
    unsigned bits;
    uint32_t value = blob_number(blob, &bits);
    return (int32_t)(value >> 1) - (value & 1 ? 1 << (bits - 1) : 0);
}

struct blob metadata_blob(const struct metadata *metadata, uint32_t index)
{
    struct blob blob = {metadata->memory, metadata->blobs.start + index, metadata->blobs.end};
    uint32_t size = blob_unsigned(&blob);
    blob.has_failed |= blob.at + size > blob.end;
    blob.end = blob.has_failed ? blob.at : blob.at + size;
    return blob;
}

struct blob metadata_document_name(const struct metadata *metadata, uint32_t row)
{
    uint32_t index = 0;
    read_cell(metadata, DOCUMENT, row, 0, &index);
    return metadata_blob(metadata, index);
}

struct blob metadata_sequence_points(const struct metadata *metadata, uint32_t method_row,
                                     uint32_t *document)
{
    uint32_t index = 0;
    read_cell(metadata, METHOD_DEBUG_INFORMATION, method_row, 0, document);
    read_cell(metadata, METHOD_DEBUG_INFORMATION, method_row, 1, &index);
    return metadata_blob(metadata, index);
}
