/* PHP's Fiber. It has a stack only from its start to its end, so all that are found are alive. */
#include "runtimes/native/runtime.h"

const struct native_runtime php_runtime = {
    .name = "php",
    .marker = "zend_fiber_switch_context",
    .families = FAMILY_FCONTEXT,
    .has_own_routines = true,
    .certain = true,
};
