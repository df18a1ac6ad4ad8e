/* An assembly's portable PDB, which has its source lines. */
#pragma once

#include "modules/code_source.h"
#include "runtimes/dotnet/pe_image.h"
#include "runtimes/runtime.h"

struct pdb;

/* The one that is embedded in the image, or else the matching one beside it; or NULL. */
struct pdb *pdb_open(struct process *process, const struct pe_image *image);
/* Sets the file, in arena, and the line, if it has them. */
void pdb_find_line(struct pdb *pdb, uint32_t method_row, uint32_t il_offset, struct arena *arena,
                   struct code_name *name);
void pdb_free(struct pdb *pdb);
