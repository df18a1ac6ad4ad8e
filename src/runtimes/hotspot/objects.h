/*
 * Java objects. A collector moves them, so an address holds only for one view of the heap. What is
 * null, or of another class than the field's, reads as 0 or NULL.
 */
#pragma once

#include "runtimes/hotspot/library.h"
#include "runtimes/hotspot/zgc.h"

/* How this JVM stores objects. */
struct java_model {
    struct jvm *jvm;
    struct java_library library;
    struct zgc zgc;
    bool has_narrow_references, has_narrow_classes, has_compact_headers;
    bool
        loses_moved_objects; /* its collector moves them at any time, and they cannot be followed */
    uint64_t reference_base, class_base, collected_heap, heap_limit;
    unsigned reference_shift, class_shift;
};

struct java_heap {
    const struct java_model *model;
    struct remote memory;
    uint64_t colour;
    uint64_t epoch;     /* views with the same one agree about addresses */
    bool is_collecting; /* so objects may be half moved */
    bool only_copies;   /* in the stop: it reads the same bytes, but does not look classes up */
};

void java_model_init(struct java_model *model, struct jvm *jvm);
struct java_heap java_heap_of(const struct java_model *model, struct memory *memory);
/* Whether, by the live process, no collection has begun since the view was made. */
bool java_heap_is_current(const struct java_heap *heap);
/* Whether what the view shows can be called certain. */
bool java_heap_is_sound(const struct java_heap *heap);

/* The object in a field of the JVM's own, which is a handle from `first_major_with_handle` on. */
uint64_t java_root(struct java_heap *heap, uint64_t base, enum hotspot_field field,
                   unsigned first_major_with_handle);
/* The java.lang.Class of a class. */
uint64_t java_mirror(struct java_heap *heap, uint64_t class);
uint64_t java_decode_narrow(const struct java_heap *heap, uint32_t reference);
uint64_t java_decode_wide(struct java_heap *heap, uint64_t reference);

/* The reference that is stored at an address, or 0. */
uint64_t java_reference_at(struct java_heap *heap, uint64_t slot);

static inline uint64_t java_header_size(const struct java_model *model)
{
    return model->has_compact_headers ? 8 : model->has_narrow_classes ? 12 : 16;
}

/* The part of an object's first two words that names its class. */
static inline uint64_t java_class_word(const struct java_model *model, const uint64_t header[2])
{
    return model->has_compact_headers
               ? header[0] >> remote_constant(&model->jvm->vm, MARK_CLASS_SHIFT) % 64
           : model->has_narrow_classes ? (uint32_t)header[1]
                                       : header[1];
}

static inline uint64_t java_decode_class(const struct java_model *model, uint64_t word)
{
    return model->has_narrow_classes ? model->class_base + (word << model->class_shift) : word;
}

const struct java_class *java_class_of(struct java_heap *heap, uint64_t object);
/* Whether the object has the field. */
bool java_has(struct java_heap *heap, uint64_t object, enum java_field field);
/* Where the field is, or 0. */
uint64_t java_slot(struct java_heap *heap, uint64_t object, enum java_field field);
uint64_t java_reference(struct java_heap *heap, uint64_t object, enum java_field field);
/* Zero-extended from `size` bytes. */
uint64_t java_number(struct java_heap *heap, uint64_t object, enum java_field field, size_t size);
uint64_t java_static_reference(struct java_heap *heap, enum java_field field);
/* UINT64_MAX if the class lacks it. */
uint64_t java_static_int(struct java_heap *heap, enum java_field field);

size_t java_array_length(struct java_heap *heap, uint64_t array);
uint64_t java_array_element(struct java_heap *heap, uint64_t array, size_t index);
/* In UTF-8, in arena. */
const char *java_string(struct java_heap *heap, uint64_t string, struct arena *arena);
