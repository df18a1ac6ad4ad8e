#include "format/text_parts.h"

void print_findings(struct printer *printer, const struct report *report)
{
    VECTOR_EACH (finding, &report->findings) {
        size_t column = print_styled(printer, STYLE_ALERT, finding->kind);
        column += print_styled(printer, STYLE_PLAIN, ": ");
        print_wrapped(printer, STYLE_PLAIN, finding->summary, column, 2);
        text_add(printer->out, "\n\n");
    }
}
