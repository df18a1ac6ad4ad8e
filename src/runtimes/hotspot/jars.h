/* Where classes come from, which tells the program from its libraries. */
#pragma once

#include "runtimes/hotspot/classes.h"

/* The name of the jar that the class was loaded from, in the JVM's arena; or NULL. */
const char *java_jar_of(struct jvm *jvm, const struct java_class *class);
/* The first two parts of a class's package, as in "com.acme". Those name its maker. */
struct package java_package_root(const char *class, size_t length);
/* That of the class which the launcher has started; or NULL. */
const char *java_main_package(struct jvm *jvm, struct arena *arena);
