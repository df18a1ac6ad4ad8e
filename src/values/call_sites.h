/* What a caller's DWARF says that it has passed. */
#pragma once

#include "values/variables.h"

struct passed_as {
    unsigned register_number;
    Dwarf_Die parameter; /* instead, for one that the compiler has removed; else all zeros */
};

struct call_site_values {
    struct expression target; /* of an indirect call, which must come to callee_entry; or empty */
    uint64_t callee_entry;
    const struct passed_value *values;
    size_t count;
};

/* NULL unless the site has called that very function, and no tail call can have come between. */
const struct call_site_values *call_site_of(const struct frame_view *caller,
                                            const struct frame_place *place,
                                            const struct frame_place *callee);
/* To be computed in the caller's frame; or NULL. */
const struct expression *call_site_value(const struct call_site_values *site,
                                         const struct passed_as *passed);
