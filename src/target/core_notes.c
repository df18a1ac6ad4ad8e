#include "target/core_notes.h"

#include "base/hash_map.h"
#include "base/text.h"

/* The kernel's structures are alike on all 64-bit architectures, up to the registers. */
struct process_info {
    char state[8];
    uint64_t flags;
    uint32_t uid, gid;
    int32_t pid, ppid, group, session;
    char name[16];
    char arguments[80];
};

struct thread_status {
    char signal[32];
    int32_t tid, ppid, group, session;
    char times[64];
};

struct file_entry {
    uint64_t start, end, offset_in_pages;
};

static void read_process(struct core_notes *notes, struct span body)
{
    struct process_info info;
    if (!span_copy(body, 0, &info, sizeof(info)))
        return;
    notes->pid = MAX(info.pid, 0);
    notes->ppid = MAX(info.ppid, 0);
    notes->uid = info.uid;
    memcpy(notes->name, info.name, sizeof(info.name));
    memcpy(notes->arguments, info.arguments, sizeof(info.arguments));
}

static void read_thread(struct core_notes *notes, struct span body)
{
    struct thread_status status;
    if (span_copy(body, 0, &status, sizeof(status)) && status.tid > 0)
        vector_push(&notes->threads,
                    (struct core_thread){status.tid, span_slice(body, sizeof(status), UINT64_MAX)});
}

static void read_files(struct maps *files, struct span body)
{
    struct {
        uint64_t count, page_size;
    } head;
    if (!span_copy(body, 0, &head, sizeof(head)) ||
        head.count > body.size / sizeof(struct file_entry))
        return;
    struct span paths =
        span_slice(body, sizeof(head) + head.count * sizeof(struct file_entry), UINT64_MAX);
    struct hash_map numbers = {0};
    struct file_entry entry;
    for (size_t i = 0; i < head.count && paths.size &&
                       span_copy(body, sizeof(head) + i * sizeof(entry), &entry, sizeof(entry));
         i++) {
        char *path = arena_strndup(&files->paths, (const char *)paths.bytes, paths.size);
        paths = span_slice(paths, strlen(path) + 1, UINT64_MAX);
        if (entry.start >= entry.end ||
            (files->list.count && entry.start < vector_last(&files->list)->end))
            continue;
        uint64_t key = hash_string(0, path);
        if (!hash_map_find(&numbers, key))
            hash_map_put(&numbers, key, numbers.count + 1);
        struct mapping mapping = {entry.start, entry.end, entry.offset_in_pages * head.page_size,
                                  *hash_map_find(&numbers, key), .readable = true};
        mapping_set_path(&mapping, path);
        vector_push(&files->list, mapping);
    }
    hash_map_free(&numbers);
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
            read_files(&notes->files, note.body);
        else if (elf_note_is(&note, "LINUX", NT_ARM_TLS) && notes->threads.count)
            span_copy(note.body, 0, &vector_last(&notes->threads)->thread_pointer,
                      sizeof(uint64_t));
    }
}

static struct error *check_header(struct core_notes *notes, struct span file, Elf64_Ehdr *header)
{
    bool is_elf = file.size > EI_CLASS && memcmp(file.bytes, ELFMAG, SELFMAG) == 0;
    if (is_elf && file.bytes[EI_CLASS] == ELFCLASS32)
        return error_new(ERROR_FAILED, "is 32-bit, which stackdump cannot read; use gdb");
    if (!elf_image_header(file, header))
        return error_new(ERROR_FAILED, "is not an ELF core file; if it is compressed, unpack it "
                                       "first (coredumpctl dump -o FILE, zstd -d or gunzip)");
    if (header->e_type != ET_CORE)
        return error_new(ERROR_FAILED, "is a program or library, not a core file; pass it with -e");
    if (!(notes->arch = arch_by_machine(header->e_machine)))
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
    Elf64_Shdr first_section = {.sh_info = header.e_phnum};
    if (header.e_phnum == PN_XNUM)
        span_copy(file, header.e_shoff, &first_section, sizeof(first_section));
    uint64_t note_bytes_left = file.size;
    Elf64_Phdr segment;
    for (size_t i = 0; i < first_section.sh_info; i++) {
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
