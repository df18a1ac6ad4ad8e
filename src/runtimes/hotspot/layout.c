#include "runtimes/hotspot/layout.h"

#include "runtimes/hotspot/vm_structs.h"

#define NAMES 1

static const struct field fields[HOTSPOT_FIELD_COUNT] = {
    [CODE_HEAPS] = {"CodeCache", "_heaps"},
    [INTERPRETER_CODE] = {"AbstractInterpreter", "_code"},
    [ARRAY_LENGTH] = {"GrowableArrayBase", "_len", .size = 4},
    [ARRAY_ITEMS] = {"GrowableArray<int>", "_data"},
    [QUEUE_BUFFER] = {"StubQueue", "_stub_buffer"},
    [QUEUE_SIZE] = {"StubQueue", "_buffer_limit", .size = 4},
    [HEAP_MEMORY] = {"CodeHeap", "_memory"},
    [HEAP_SEGMENT_MAP] = {"CodeHeap", "_segmap"},
    [HEAP_SEGMENT_BITS] = {"CodeHeap", "_log2_segment_size", .size = 4},
    [SPACE_LOW] = {"VirtualSpace", "_low"},
    [SPACE_HIGH] = {"VirtualSpace", "_high"},
    [HEAP_BLOCK] = {"HeapBlock", ""},
    [BLOB_FRAME_WORDS] = {"CodeBlob", "_frame_size", .size = 4},
    [BLOB_FRAME_COMPLETE] = {"CodeBlob", "_frame_complete_offset", .size = 4},
    [BLOB_CODE] = {"CodeBlob", "_code_begin"},
    [BLOB_KIND] = {"CodeBlob", "_name", NAMES},
    [BLOB_METHOD] = {"CompiledMethod", "_method", NAMES},
    [METHOD_CONSTANT] = {"Method", "_constMethod", NAMES},
    [CONSTANT_POOL] = {"ConstMethod", "_constants", NAMES},
    [CONSTANT_NAME_INDEX] = {"ConstMethod", "_name_index", NAMES, 2},
    [POOL_HEADER] = {"ConstantPool", "", NAMES},
    [POOL_CLASS] = {"ConstantPool", "_pool_holder", NAMES},
    [CLASS_NAME] = {"Klass", "_name", NAMES},
    [SYMBOL_LENGTH] = {"Symbol", "_length", NAMES, 2},
    [SYMBOL_TEXT] = {"Symbol", "_body", NAMES},
    [KNOWN_CLASSES] = {"vmClasses", "_klasses[static_cast<int>(vmClassID::Object_klass_knum)]",
                       FEATURE_NONE},
    [CLASS_STATE] = {"InstanceKlass", "_init_state", FEATURE_NONE, 1},
    [CLASS_INITIALIZED] = {"", "InstanceKlass::fully_initialized", FEATURE_NONE},
};

bool hotspot_layout_read(struct module *jvm, struct memory *memory, struct layout *layout)
{
    return layout_from_vm_structs(layout, fields, ARRAY_SIZE(fields), jvm, memory);
}
