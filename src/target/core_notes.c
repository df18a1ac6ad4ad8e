#include "target/core_notes.h"

#include "base/key_map.h"

#include <signal.h>

/* Offsets in the kernel's notes, which depend only on the size of a word. */
static const struct note_layout {
    size_t uid, uid_size, pid, name; /* in NT_PRPSINFO */
    size_t tid, registers;           /* in NT_PRSTATUS */
    size_t fault_address;            /* in NT_SIGINFO */
} narrow = {8, 2, 12, 28, 24, 72, 12}, wide = {16, 4, 24, 40, 32, 112, 16};

static const struct note_layout *layout_of(const struct core_notes *notes)
{
    return notes->arch->word_size == sizeof(uint64_t) ? &wide : &narrow;
}

static int32_t int_at(struct span body, size_t offset)
{
    return (int32_t)span_word(body, offset, sizeof(int32_t));
}

static void read_process(struct core_notes *notes, struct span body)
{
    const struct note_layout *at = layout_of(notes);
    notes->pid = MAX(int_at(body, at->pid), 0);
    notes->ppid = MAX(int_at(body, at->pid + sizeof(int32_t)), 0);
    notes->uid = (uid_t)span_word(body, at->uid, at->uid_size);
    span_copy(body, at->name, notes->name, sizeof(notes->name) - 1);
    span_copy(body, at->name + sizeof(notes->name) - 1, notes->arguments,
              sizeof(notes->arguments) - 1);
}

/* gcore records the signal that it stopped the process with. */
static bool dumps_core(int number)
{
    return number == SIGQUIT || (number >= SIGILL && number <= SIGFPE) || number == SIGSEGV ||
           number == SIGXCPU || number == SIGXFSZ || number == SIGSYS;
}

static void read_thread(struct core_notes *notes, struct span body)
{
    enum { CURRENT_SIGNAL = 12 };
    const struct note_layout *at = layout_of(notes);
    int number = (int16_t)int_at(body, CURRENT_SIGNAL);
    if (int_at(body, at->tid) <= 0)
        return;
    if (!notes->threads.count && dumps_core(number))
        notes->signal = number;
    vector_push(&notes->threads, (struct core_thread){int_at(body, at->tid),
                                                      span_slice(body, at->registers, UINT64_MAX)});
}

/* Only a fault has an address. A signal that was sent has its sender in that place. */
static void read_signal(struct core_notes *notes, struct span body)
{
    int number = int_at(body, 0), code = int_at(body, 2 * sizeof(int32_t));
    bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE;
    if (notes->threads.count > 1 || number != notes->signal || !is_fault || code <= 0 ||
        code == SI_KERNEL)
        return;
    notes->has_fault_address = true;
    notes->fault_address = span_word(body, layout_of(notes)->fault_address, notes->arch->word_size);
}

void core_notes_add_file(struct core_notes *notes, uint64_t start, uint64_t end, uint64_t offset,
                         const char *path)
{
    struct mapping mapping = {start, end, offset, .readable = true};
    mapping_set_path(&mapping, arena_strdup(&notes->files.paths, path));
    if (start < end)
        vector_push(&notes->files.list, mapping);
}

/* Under kernel.core_sort_vma they come by size. */
void core_notes_sort_files(struct core_notes *notes)
{
    struct key_map numbers = {0};
    struct mapping *kept = notes->files.list.items;
    size_t count = 0;
    vector_sort_by(&notes->files.list, .start);
    VECTOR_EACH (mapping, &notes->files.list) {
        if (count && mapping->start < kept[count - 1].end)
            continue;
        struct key key = {{mapping->deleted}, {mapping->path}};
        if (!key_map_find(&numbers, key))
            key_map_put(&numbers, key, numbers.by_hash.count + 1);
        mapping->inode = *key_map_find(&numbers, key);
        kept[count++] = *mapping;
    }
    notes->files.list.count = count;
    key_map_free(&numbers);
}

/* A count and a page size; a start, an end and an offset in pages for each; then their paths. */
static void read_files(struct core_notes *notes, struct span body)
{
    size_t word = notes->arch->word_size, at = 2 * word;
    uint64_t count = span_word(body, 0, word), page_size = span_word(body, word, word);
    if (count > body.size / (3 * word))
        return;
    struct span paths = span_slice(body, at + count * 3 * word, UINT64_MAX);
    for (size_t i = 0; i < count && paths.size; i++, at += 3 * word) {
        AUTO_FREE(char) path = strndup((const char *)paths.bytes, paths.size);
        if (!path)
            break;
        paths = span_slice(paths, strlen(path) + 1, UINT64_MAX);
        core_notes_add_file(notes, span_word(body, at, word), span_word(body, at + word, word),
                            span_word(body, at + 2 * word, word) * page_size, path);
    }
    core_notes_sort_files(notes);
}

static void read_notes(struct core_notes *notes, struct span rest)
{
    for (struct elf_note note; elf_next_note(&rest, 4, &note);) {
        if (elf_note_is(&note, "CORE", NT_PRSTATUS))
            read_thread(notes, note.body);
        else if (elf_note_is(&note, "CORE", NT_PRPSINFO))
            read_process(notes, note.body);
        else if (elf_note_is(&note, "CORE", NT_AUXV))
            notes->auxv = note.body;
        else if (elf_note_is(&note, "CORE", NT_FILE) && !notes->files.list.count)
            read_files(notes, note.body);
        else if (elf_note_is(&note, "CORE", NT_SIGINFO))
            read_signal(notes, note.body);
        else if (elf_note_is(&note, "LINUX", NT_ARM_TLS) && notes->threads.count)
            span_copy(note.body, 0, &vector_last(&notes->threads)->thread_pointer,
                      sizeof(uint64_t));
    }
}

static struct error *check_header(struct core_notes *notes, struct span file, Elf64_Ehdr *header)
{
    if (!elf_image_header(file, header))
        return error_new(ERROR_FAILED, "is not an ELF core file, compressed or not");
    if (header->e_type != ET_CORE)
        return error_new(ERROR_FAILED, "is a program or library, not a core file; pass it with -e");
    notes->arch = arch_by_machine(header->e_machine);
    if (!notes->arch || notes->arch->word_size != elf_word_size(header))
        return error_new(ERROR_FAILED,
                         "is from an architecture that stackdump does not know (ELF "
                         "machine %u); use gdb",
                         header->e_machine);
    return NULL;
}

struct error *core_notes_parse(struct core_notes *notes, struct span file)
{
    Elf64_Ehdr header = {0};
    struct error *error = check_header(notes, file, &header);
    if (error)
        return error;

    // Too large a count stands in the first section header. Without that, read what there is.
    size_t count = header.e_phnum;
    size_t count_at =
        layout_of(notes) == &wide ? offsetof(Elf64_Shdr, sh_info) : offsetof(Elf32_Shdr, sh_info);
    if (count == PN_XNUM)
        count = span_word(file, header.e_shoff + count_at, sizeof(Elf64_Word)) ?: count;
    uint64_t note_bytes_left = file.size;
    Elf64_Phdr segment;
    for (size_t i = 0; i < count; i++) {
        if (!elf_image_segment(file, &header, i, &segment)) {
            notes->truncated = true;
            break;
        }
        struct span bytes = span_slice(file, segment.p_offset, segment.p_filesz);
        notes->truncated |= bytes.size < segment.p_filesz;
        if (segment.p_type == PT_NOTE && bytes.size <= note_bytes_left) {
            note_bytes_left -= bytes.size;
            read_notes(notes, bytes);
        } else if (segment.p_type == PT_LOAD &&
                   segment.p_vaddr + segment.p_memsz > segment.p_vaddr) {
            vector_push(&notes->segments, segment);
        }
    }
    if (!notes->threads.count)
        return error_new(ERROR_FAILED,
                         notes->truncated ? "is cut off before its threads, which gcore writes last"
                                          : "describes no thread");
    if (!notes->pid)
        notes->pid = notes->threads.items[0].tid;
    return NULL;
}

void core_notes_free(struct core_notes *notes)
{
    vector_free(&notes->segments);
    vector_free(&notes->threads);
    maps_free(&notes->files);
}
