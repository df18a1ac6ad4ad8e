/*
 * What libdw gets to see of a file: a made-up ELF file with only the sections that we need, already
 * inflated. So libdw inflates nothing without a limit, and learns no path that it would open.
 */
#pragma once

#include "modules/elf_file.h"

/* The image owns *dwarf, and borrows from file. */
MUST_CHECK struct error *dwarf_image_open(const struct elf_file *file, struct dwarf_image **image,
                                          Dwarf **dwarf);
/* Accepts NULL. */
void dwarf_image_free(struct dwarf_image *image);

/* The name of the .dwo file that a skeleton unit refers to, or NULL. */
const char *skeleton_dwo_name(Dwarf_Die *skeleton);
/*
 * Joins a skeleton unit of the image with its full unit in `dwo`, which may be closed afterwards.
 * libdw tries this only once for each skeleton, so the file is checked first.
 */
MUST_CHECK struct error *dwarf_image_join(struct dwarf_image *image, Dwarf_Die *skeleton,
                                          const struct elf_file *dwo, Dwarf_Die *unit);
