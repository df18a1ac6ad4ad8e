/* An assembly's ECMA-335 metadata, read from the target a row at a time. Rows count from 1. */
#pragma once

#include "snapshot/copier.h"

#define METADATA_TABLES 64
#define METADATA_MAX_COLUMNS 9
#define METADATA_MAX_NAME 1024

struct metadata_table {
    uint64_t start;
    uint32_t row_count;
    uint8_t row_size;
    uint8_t column_size[METADATA_MAX_COLUMNS];
};

struct metadata {
    struct memory *memory;
    struct address_range strings, blobs;
    uint64_t pdb_id; /* where that is, in a portable PDB */
    struct metadata_table tables[METADATA_TABLES];
};

struct metadata_type {
    char name[METADATA_MAX_NAME];
    char namespace[METADATA_MAX_NAME];
    uint32_t enclosing; /* the type that it is nested in, or 0 */
};

/* Each returns false where the metadata is corrupt or cannot be read. */
bool metadata_open(struct metadata *metadata, struct memory *memory, struct address_range root);
bool metadata_assembly_name(const struct metadata *metadata, char name[METADATA_MAX_NAME]);
/* Also false if the method is not one of the type's. */
bool metadata_method_name(const struct metadata *metadata, uint32_t type_row, uint32_t method_row,
                          char name[METADATA_MAX_NAME]);
bool metadata_type(const struct metadata *metadata, uint32_t row, struct metadata_type *type);
/* The row of a type's method of that name, and the address of its IL in the image; or 0. */
uint32_t metadata_find_method(const struct metadata *metadata, uint32_t type_row,
                              const char *wanted, uint32_t *virtual_address);
bool metadata_field_name(const struct metadata *metadata, uint32_t row,
                         char name[METADATA_MAX_NAME]);

/* A blob that is being read, as compressed numbers. */
struct blob {
    struct memory *memory;
    uint64_t at, end;
    bool has_failed;
};

uint32_t blob_unsigned(struct blob *blob);
int32_t blob_signed(struct blob *blob);
/* These give an empty one for what is not there. The last two are of a PDB. */
struct blob metadata_blob(const struct metadata *metadata, uint32_t index);
struct blob metadata_document_name(const struct metadata *metadata, uint32_t row);
/* `document` is left 0 if the blob names it. */
struct blob metadata_sequence_points(const struct metadata *metadata, uint32_t method_row,
                                     uint32_t *document);
