/* Reads parts of a zlib stream, inflating only as far as they lie and keeping only them. */
#pragma once

#include "modules/elf_file.h"

struct seekable;

/*
 * For `input` in `file`, which may be NULL, that inflates to `size`. Both must outlast the result.
 * NULL without the ISA-L library: the caller must then inflate it whole.
 */
struct seekable *seekable_new(const struct elf_file *file, struct span input, size_t size);
/* Accepts NULL. */
void seekable_free(struct seekable *stream);

/* False beyond the end, or if the data up to there is corrupt. The checksum is not verified. */
bool seekable_read(struct seekable *stream, size_t offset, void *output, size_t size);
