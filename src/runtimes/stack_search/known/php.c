/* PHP's Fiber. It has a stack only from its start to its end, so all that are found are alive. */
#include "runtimes/stack_search/known/library.h"

const struct fiber_library php_library = {
    .name = "php",
    .marker = "zend_fiber_switch_context",
    .families = FAMILY_FCONTEXT,
    .has_own_routines = true,
    .certain = true,
};
