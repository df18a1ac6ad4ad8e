/* Java classes, and where their fields are. */
#pragma once

#include "runtimes/hotspot/jvm.h"

struct java_class {
    uint64_t address;
    const char *name; /* with dots */
    const struct java_class *super;
    int32_t layout; /* an instance's size in bytes, or if negative the shape of an array */
};

/* NULL if there is no sound class at the address. */
const struct java_class *java_class_at(struct jvm *jvm, uint64_t address);
bool java_class_extends(const struct java_class *class, const struct java_class *base);
/* Of a field that the class itself declares: in an instance, or if static in its mirror. Or 0. */
uint32_t java_field_offset(struct jvm *jvm, const struct java_class *class, const char *name);

/* From 21 on: whether its list of fields decodes to just its length. */
bool java_fields_decode(struct jvm *jvm, const struct java_class *class);
typedef void java_class_visitor(void *argument, uint64_t class);
/* All classes, or at least those of the JVM's own loader. One may be visited twice. */
void java_each_class(struct jvm *jvm, bool needs_all, java_class_visitor *visit, void *argument);
