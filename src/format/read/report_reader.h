/* The reverse of format_json. A stored report is as untrusted as a target. */
#pragma once

#include "base/error.h"
#include "report/report.h"

#include <json.h>

/* Appends the document's processes, findings and warnings, or on an error none of them. */
MUST_CHECK struct error *read_report(struct json_object *document, struct report *report);
