/* From a frame to its caller where there is no rule, or the rule needs a register that we lack. */
#pragma once

#include "unwind/sites.h"

/* Call it just after step_by_site gave STEP_NO_RULE. On failure the cursor is as it was. */
enum step step_by_inference(struct walk *walk, struct site *site, struct cursor *cursor);
