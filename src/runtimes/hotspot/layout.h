/* The fields of the JVM's own structs. */
#pragma once

#include "modules/module.h"
#include "remote/record.h"

enum hotspot_field {
    CODE_HEAPS,
    INTERPRETER_CODE,
    ARRAY_LENGTH,
    ARRAY_ITEMS,
    QUEUE_BUFFER,
    QUEUE_SIZE,
    HEAP_MEMORY,
    HEAP_SEGMENT_MAP,
    HEAP_SEGMENT_BITS,
    SPACE_LOW,
    SPACE_HIGH,
    HEAP_BLOCK,
    BLOB_FRAME_WORDS,
    BLOB_FRAME_COMPLETE,
    BLOB_CODE,
    BLOB_KIND,
    BLOB_METHOD,
    METHOD_CONSTANT,
    CONSTANT_POOL,
    CONSTANT_NAME_INDEX,
    POOL_HEADER,
    POOL_CLASS,
    CLASS_NAME,
    SYMBOL_LENGTH,
    SYMBOL_TEXT,
    KNOWN_CLASSES,
    CLASS_STATE,
    CLASS_INITIALIZED,
    HOTSPOT_FIELD_COUNT,
};

/* False if the code cache is laid out in a way that is not known. */
bool hotspot_layout_read(struct module *jvm, struct memory *memory, struct layout *layout);
