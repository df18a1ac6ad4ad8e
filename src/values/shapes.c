#include "values/shapes.h"

#include "symbolize/symbolize.h"
#include "values/argument_list.h"

#include <ctype.h>
#include <dwarf.h>
#include <inttypes.h>

#define MAX_STRING 200
#define SHORT_STRING_ROOM 16 /* in a std::string */
#define PAGE 4096
#define UNKNOWN_LENGTH UINT64_MAX

enum shape_kind {
    SHAPE_OTHER,
    SHAPE_SIGNED,
    SHAPE_UNSIGNED,
    SHAPE_BOOLEAN,
    SHAPE_FLOAT,
    SHAPE_POINTER,
    SHAPE_C_STRING,
    SHAPE_REFERENCE,
    SHAPE_COUNTED_STRING,
};

struct shape {
    enum shape_kind kind;
    size_t size;
    bool is_character, is_enum;
    bool ends_in_zero; /* a string whose layout was assumed, which this checks */
    Dwarf_Die type;
    const struct shape *referent;
    uint64_t pointer_offset, length_offset;
};

static const struct shape *shape_of(struct value_reader *reader, Dwarf_Die type,
                                    unsigned word_size);

static bool is_character(Dwarf_Die *type)
{
    uint64_t encoding = die_number(type, DW_AT_encoding, 0);
    return type_size(type) == 1 &&
           (encoding == DW_ATE_signed_char || encoding == DW_ATE_unsigned_char);
}

static enum shape_kind kind_of_number(Dwarf_Die *type)
{
    switch (die_number(type, DW_AT_encoding, 0)) {
    case DW_ATE_signed:
    case DW_ATE_signed_char:
        return SHAPE_SIGNED;
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char:
    case DW_ATE_UTF:
        return SHAPE_UNSIGNED;
    case DW_ATE_boolean:
        return SHAPE_BOOLEAN;
    case DW_ATE_float:
        return SHAPE_FLOAT;
    default:
        return SHAPE_OTHER;
    }
}

static void recognize_string(struct shape *shape, unsigned word_size)
{
    static const struct {
        const char *type, *pointer, *length;
    } strings[] = {
        {"basic_string<char,*", "_M_dataplus._M_p", "_M_string_length"},
        {"basic_string_view<char,*", "_M_str|__data_|__data", "_M_len|__size_|__size"},
        {"&str", "data_ptr", "length"},
        {"&mut str", "data_ptr", "length"},
        {"String", "vec.buf", "vec.len"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
        if (!string_matches(die_name(&shape->type), LIST(strings[i].type)))
            continue;
        struct member pointer = {shape->type}, length = {shape->type};
        if (member_enter(&pointer, strings[i].pointer) &&
            member_enter(&length, strings[i].length)) {
            member_enter(&pointer, "inner");
            member_enter(&pointer, "ptr");
            if (!member_unwrap(&pointer) || dwarf_tag(&pointer.type) != DW_TAG_pointer_type)
                return;
        } else if (i == 0 && (!shape->size || shape->size == 2 * word_size + SHORT_STRING_ROOM)) {
            // clang leaves the members to the library's own DWARF.
            pointer.offset = 0;
            length.offset = word_size;
            shape->size = (size_t)2 * word_size;
            shape->ends_in_zero = true;
        } else {
            return;
        }
        shape->kind = SHAPE_COUNTED_STRING;
        shape->pointer_offset = pointer.offset;
        shape->length_offset = length.offset;
    }
}

static void classify(struct value_reader *reader, struct shape *shape, unsigned word_size)
{
    Dwarf_Die *type = &shape->type, inner;
    bool has_inner = type_of(type, &inner);
    switch (dwarf_tag(type)) {
    case DW_TAG_base_type:
        shape->kind = shape->size <= sizeof(uint64_t) ? kind_of_number(type) : SHAPE_OTHER;
        shape->is_character = is_character(type);
        break;
    case DW_TAG_enumeration_type:
        shape->kind =
            has_inner && kind_of_number(&inner) == SHAPE_UNSIGNED ? SHAPE_UNSIGNED : SHAPE_SIGNED;
        shape->is_enum = true;
        break;
    case DW_TAG_pointer_type:
        shape->size = word_size;
        shape->kind = has_inner && is_character(&inner)     ? SHAPE_C_STRING
                      : has_inner && *die_name(type) == '&' ? SHAPE_REFERENCE
                                                            : SHAPE_POINTER;
        break;
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        shape->size = word_size;
        shape->kind = has_inner ? SHAPE_REFERENCE : SHAPE_POINTER;
        break;
    default:
        recognize_string(shape, word_size);
    }
    if (shape->kind == SHAPE_REFERENCE)
        shape->referent = shape_of(reader, inner, word_size);
}

static const struct shape *shape_of(struct value_reader *reader, Dwarf_Die type, unsigned word_size)
{
    struct shape *shape = hash_map_pointer(&reader->shapes, (uintptr_t)type.addr);
    if (shape)
        return shape;
    shape = arena_copy(&reader->arena, &(struct shape){.size = type_size(&type), .type = type},
                       sizeof(*shape));
    hash_map_put(&reader->shapes, (uintptr_t)type.addr, (uintptr_t)shape);
    classify(reader, shape, word_size);
    return shape;
}

static void add_quoted(struct text *text, const char *bytes, size_t length, char quote)
{
    static const char special[] = "\a\b\f\n\r\t\v", letters[] = "abfnrtv";
    text_add_char(text, quote);
    for (size_t at = 0; at < length; at++) {
        unsigned char byte = (unsigned char)bytes[at];
        const char *found = byte ? strchr(special, byte) : NULL;
        if (found || byte == '\\' || byte == (unsigned char)quote)
            text_printf(text, "\\%c", found ? letters[found - special] : (char)byte);
        else if (!iscntrl(byte) && (byte < 0x80 || quote == '"'))
            text_add_char(text, (char)byte);
        else
            text_printf(text, "\\%03o", byte);
    }
    text_add_char(text, quote);
}

/* False if it cannot be read. */
static bool add_string(const struct frame_view *view, uint64_t address, uint64_t length,
                       struct text *text)
{
    char bytes[MAX_STRING + 1] = "";
    size_t wanted = MIN(length, sizeof(bytes)), got = 0;
    const char *zero = NULL;
    while (got < wanted && !zero) {
        size_t part = MIN(wanted - got, PAGE - (address + got) % PAGE);
        // The copy of a stack may end within the page.
        size_t copied = view->stack->read(view->stack, address + got, bytes + got, part);
        if (!copied && !memory_read(view->reader->live, address + got, bytes + got, part))
            return false;
        got += copied ? copied : part;
        zero = length == UNKNOWN_LENGTH ? memchr(bytes, 0, got) : NULL;
    }
    got = zero ? (size_t)(zero - bytes) : got;
    add_quoted(text, bytes, MIN(got, MAX_STRING), '"');
    text_add(text, got > MAX_STRING ? "..." : "");
    return true;
}

static void add_address(const struct frame_view *view, uint64_t address, struct text *text)
{
    struct value_reader *reader = view->reader;
    text_printf(text, "0x%" PRIx64, address);
    if (!module_set_find(reader->modules, address))
        return;
    if (!hash_map_find(&reader->texts, address))
        hash_map_put(&reader->texts, address,
                     (uintptr_t)name_of_data(reader->modules, address, &reader->arena));
    const char *name = hash_map_pointer(&reader->texts, address);
    if (name)
        text_printf(text, " <%s>", name);
}

static bool add_enumerator(const struct shape *shape, uint64_t number, struct text *text)
{
    Dwarf_Die type = shape->type;
    EACH_CHILD (child, &type) {
        if (dwarf_tag(&child) == DW_TAG_enumerator &&
            !((die_number(&child, DW_AT_const_value, ~number) ^ number)
              << (64 - 8 * shape->size))) {
            text_add(text, die_name(&child));
            return true;
        }
    }
    return false;
}

static void add_number(const struct shape *shape, uint64_t number, struct text *text)
{
    unsigned unused = 64 - 8 * (unsigned)shape->size;
    float single;
    double twice;
    memcpy(&single, &number, sizeof(single));
    memcpy(&twice, &number, sizeof(twice));
    if (shape->is_enum && add_enumerator(shape, number, text))
        return;
    if (shape->kind == SHAPE_BOOLEAN && number <= 1)
        text_add(text, number ? "true" : "false");
    else if (shape->kind == SHAPE_FLOAT && shape->size < sizeof(single))
        text_add(text, "...");
    else if (shape->kind == SHAPE_FLOAT && shape->size == sizeof(single))
        text_printf(text, "%.9g", single);
    else if (shape->kind == SHAPE_FLOAT)
        text_printf(text, "%.17g", twice);
    else if (shape->kind == SHAPE_SIGNED)
        text_printf(text, "%" PRId64, (int64_t)(number << unused) >> unused);
    else
        text_printf(text, "%" PRIu64, number);
    if (shape->is_character) {
        text_add_char(text, ' ');
        add_quoted(text, (const char *)&number, 1, '\'');
    }
}

static void add_counted_string(const struct frame_view *view, const struct shape *shape,
                               const struct value *value, unsigned word_size, struct text *text)
{
    uint64_t address, length;
    char end = 0;
    if (!value_number(value, shape->pointer_offset, word_size, &address) ||
        !value_number(value, shape->length_offset, word_size, &length))
        text_add(text, OPTIMIZED_OUT);
    else if (length > INT32_MAX ||
             (shape->ends_in_zero && (!frame_read(view, address + length, &end, 1) || end)) ||
             !add_string(view, address, length, text))
        text_add(text, "...");
}

static void add_value(const struct frame_view *view, const struct shape *shape,
                      const struct value *value, unsigned word_size, struct text *text)
{
    uint64_t number;
    struct value referent;
    if (shape->kind == SHAPE_OTHER) {
        text_add(text, value->known || !shape->size ? "..." : OPTIMIZED_OUT);
    } else if (shape->kind == SHAPE_COUNTED_STRING) {
        add_counted_string(view, shape, value, word_size, text);
    } else if (!value_number(value, 0, shape->size, &number)) {
        text_add(text, OPTIMIZED_OUT);
    } else if (shape->kind < SHAPE_POINTER) {
        add_number(shape, number, text);
    } else {
        add_address(view, number, text);
        size_t length = text->length;
        text_add_char(text, ' ');
        bool has_more = shape->kind == SHAPE_C_STRING && number &&
                        add_string(view, number, UNKNOWN_LENGTH, text);
        if (shape->referent && shape->referent->kind != SHAPE_OTHER &&
            shape->referent->kind != SHAPE_REFERENCE) {
            value_at(view, number, shape->referent->size, &referent);
            text_add(text, "-> ");
            add_value(view, shape->referent, &referent, word_size, text);
            has_more = referent.known;
        }
        if (!has_more)
            text_truncate(text, length);
    }
}

const char *variable_describe(const struct frame_view *view, const struct frame_place *place,
                              const struct variable *variable)
{
    struct value_reader *reader = view->reader;
    unsigned word_size = place->module->arch->word_size;
    const struct shape *shape = shape_of(reader, variable->type, word_size);
    struct value value;
    variable_read(view, place, variable, shape->size, &value);
    // Threads of one pool have many values in common.
    uint64_t number;
    bool is_plain = shape->kind != SHAPE_OTHER && value_number(&value, 0, shape->size, &number);
    struct key key = KEY((uintptr_t)shape, is_plain ? number : 0);
    const char *words = is_plain ? key_map_pointer(&reader->descriptions, key) : NULL;
    if (words)
        return words;
    text_truncate(&reader->scratch, 0);
    add_value(view, shape, &value, word_size, &reader->scratch);
    words = arena_strdup(reader->names, text_string(&reader->scratch));
    if (is_plain)
        key_map_put(&reader->descriptions, key, (uintptr_t)words);
    return words;
}
