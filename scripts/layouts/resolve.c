/*
 * resolve FILE...: for each line "TYPE NAME" of the input, prints "OFFSET SIZE SHIFT BITS" as the
 * first file whose DWARF has that field gives it. The size is 0 if none has. See
 * scripts/make-layout.
 */
#include "remote/dwarf_layout.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    static char lines[MAX_FIELDS][512];
    static struct field fields[MAX_FIELDS];
    static struct layout layout;
    size_t count = 0;
    for (; count < MAX_FIELDS && fgets(lines[count], sizeof(*lines), stdin); count++) {
        char *rest = lines[count];
        fields[count].type = strsep(&rest, " ");
        fields[count].name = strsep(&rest, "\n") ?: "";
    }
    while (--argc) {
        Dwarf *dwarf = dwarf_begin(open(argv[argc], O_RDONLY | O_CLOEXEC), DWARF_C_READ);
        if (!dwarf)
            errx(1, "%s: %s", argv[argc], dwarf_errmsg(-1));
        layout_amend_by_dwarf(&layout, fields, count, dwarf, NULL);
        dwarf_end(dwarf);
    }
    for (const struct field_place *place = layout.at; place < layout.at + count; place++)
        printf("%" PRId64 " %u %u %u\n", (int64_t)place->offset, place->size, place->shift,
               place->bits);
    return 0;
}
