/* What the user can choose about any format. */
#pragma once

#include "base/text.h"
#include "report/report.h"

struct format_options {
    bool color;
    bool all_frames; /* runs of libc's and runtimes' frames are not folded */
    bool group;      /* tasks with equal stacks share an entry */
};
