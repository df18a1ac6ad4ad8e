/* From parsed JSON to the report's structs, by the table of fields. */
#pragma once

#include "format/read/node.h"
#include "report/fields.h"

/* Fills a zeroed report. After an error it is half read, and only good for report_free. */
void read_records(const struct node *root, struct report *report);
