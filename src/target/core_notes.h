/* The headers and notes of a core file, which may be cut short or be anything at all. */
#pragma once

#include "base/error.h"
#include "snapshot/snapshot.h"
#include "target/elf_image.h"

struct core_thread {
    pid_t tid;
    struct span regset;
    uint64_t thread_pointer; /* from a note of its own, where the registers do not have it */
};

/* It borrows the file's bytes. All zeros is an empty one. */
struct core_notes {
    const struct arch *arch;
    VECTOR(Elf64_Phdr) segments; /* the PT_LOADs */
    VECTOR(struct core_thread) threads;
    /* From NT_FILE, without permissions. Each path has a number of its own as inode. */
    struct maps files;
    struct span auxv;
    pid_t pid;
    pid_t ppid;
    uid_t uid;
    char name[17];
    char arguments[81]; /* the start of the command line, joined by spaces */
    bool truncated;
    int signal; /* that killed it, in its first thread; or 0 */
    bool has_fault_address;
    uint64_t fault_address;
};

/* The error completes "FILE ...". Free the notes either way. */
MUST_CHECK struct error *core_notes_parse(struct core_notes *notes, struct span file);
void core_notes_free(struct core_notes *notes);

/* For a core without NT_FILE: add each mapping, and then sort them. */
void core_notes_add_file(struct core_notes *notes, uint64_t start, uint64_t end, uint64_t offset,
                         const char *path);
void core_notes_sort_files(struct core_notes *notes);
