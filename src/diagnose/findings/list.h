/* Findings that are not yet in the report. */
#pragma once

#include "report/report.h"

struct findings {
    VECTOR(struct finding) list;
};
