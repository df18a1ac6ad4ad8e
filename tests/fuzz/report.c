/* The input is a stored file, which goes the way of `stackdump show` into every format. */
#include "fuzz.h"

#include "diagnose/progress/progress.h"
#include "format/format.h"
#include "format/read/decode.h"
#include "format/read/documents.h"
#include "report/filter.h"
#include "report/redact.h"

/* What stackdump writes, it must read. */
static void require_readable(const struct text *json, const struct report *original)
{
    struct report report = {.merged = true};
    struct warnings problems = {0};
    read_reports(json, "output", &report, &problems);
    VECTOR_EACH (problem, &problems.list)
        fprintf(stderr, "%s\n", problem->message);
    REQUIRE(!problems.list.count && report.processes.count == original->processes.count);
    warnings_free(&problems);
    report_free(&report);
}

/* The input's size chooses the options, so that it can stay a plain report. */
static void show(struct report *report, size_t choices)
{
    diagnose_progress(report);
    report_apply_filter(report, &(struct report_filter){.max_frames = choices & 1 ? 3 : 1024});
    if (choices & 2)
        report_redact(report);
    struct format_options options = {.color = choices & 4, .group = choices & 8};
    for (const struct format *format = formats; format->name; format++) {
        AUTO_TEXT struct text out = {0};
        format->write(&out, report, &options);
        REQUIRE(options.color || !strchr(text_string(&out), '\033'));
        if (format->write == format_json)
            require_readable(&out, report);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_TEXT struct text contents = {0};
    text_add_bytes(&contents, (const char *)data, size);
    AUTO_ERROR struct error *error = decode_stored(&contents);
    struct report report = {.merged = true};
    struct warnings problems = {0};
    if (!error || contents.length)
        read_reports(&contents, "input", &report, &problems);
    warnings_add_all(&report.warnings, &problems);
    if (report.processes.count) {
        show(&report, size);
        fuzz_understood();
    }
    warnings_free(&problems);
    report_free(&report);
    return 0;
}
