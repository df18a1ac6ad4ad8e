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

struct note {
    uint32_t type;
    struct span owner;
    struct span body;
};

/* As much of [offset, offset + size) as the span has. */
static struct span slice(struct span whole, uint64_t offset, uint64_t size)
{
    if (offset >= whole.size)
        return (struct span){.bytes = whole.bytes};
    return (struct span){.size = MIN(size, whole.size - offset), .bytes = whole.bytes + offset};
}

static bool copy_out(struct span from, uint64_t offset, void *to, size_t size)
{
    struct span part = slice(from, offset, size);
    return part.size == size && memcpy(to, part.bytes, size);
}

static bool next_note(struct span *rest, struct note *note)
{
    Elf64_Nhdr header;
    if (!copy_out(*rest, 0, &header, sizeof(header)))
        return false;
    uint64_t body_at = sizeof(header) + align_up(header.n_namesz, 4);
    *note = (struct note){header.n_type, slice(*rest, sizeof(header), header.n_namesz),
                          slice(*rest, body_at, header.n_descsz)};
    *rest = slice(*rest, body_at + align_up(header.n_descsz, 4), UINT64_MAX);
    return note->body.size == header.n_descsz;
}

static bool is_note(const struct note *note, const char *owner, uint32_t type)
{
    return note->type == type && note->owner.size == strlen(owner) + 1 &&
           memcmp(note->owner.bytes, owner, note->owner.size) == 0;
}

bool elf_image_header(struct span image, Elf64_Ehdr *header)
{
    return copy_out(image, 0, header, sizeof(*header)) &&
           memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB;
}

bool elf_image_segment(struct span image, const Elf64_Ehdr *header, size_t index,
                       Elf64_Phdr *segment)
{
    struct span table = slice(image, header->e_phoff, UINT64_MAX);
    return copy_out(table, index * sizeof(*segment), segment, sizeof(*segment));
}

struct span elf_image_build_id(struct span image)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    struct note note;
    if (!elf_image_header(image, &header))
        return (struct span){0};
    for (size_t i = 0; i < header.e_phnum && elf_image_segment(image, &header, i, &segment); i++) {
        struct span rest = slice(image, segment.p_offset, MIN(segment.p_filesz, 4 * KIB));
        while (segment.p_type == PT_NOTE && next_note(&rest, &note))
            if (is_note(&note, "GNU", NT_GNU_BUILD_ID))
                return note.body;
    }
    return (struct span){0};
}

static void read_process(struct core_notes *notes, struct span body)
{
    struct process_info info;
    if (!copy_out(body, 0, &info, sizeof(info)))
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
    if (copy_out(body, 0, &status, sizeof(status)) && status.tid > 0)
        vector_push(&notes->threads,
                    (struct core_thread){status.tid, slice(body, sizeof(status), UINT64_MAX)});
}

static void read_files(struct maps *files, struct span body)
{
    struct {
        uint64_t count, page_size;
    } head;
    if (!copy_out(body, 0, &head, sizeof(head)) ||
        head.count > body.size / sizeof(struct file_entry))
        return;
    struct span paths =
        slice(body, sizeof(head) + head.count * sizeof(struct file_entry), UINT64_MAX);
    struct hash_map numbers = {0};
    struct file_entry entry;
    for (size_t i = 0; i < head.count && paths.size &&
                       copy_out(body, sizeof(head) + i * sizeof(entry), &entry, sizeof(entry));
         i++) {
        char *path = arena_strndup(&files->paths, (const char *)paths.bytes, paths.size);
        paths = slice(paths, strlen(path) + 1, UINT64_MAX);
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
    for (struct note note; next_note(&rest, &note);) {
        if (is_note(&note, "CORE", NT_PRSTATUS))
            read_thread(notes, note.body);
        else if (is_note(&note, "CORE", NT_PRPSINFO))
            read_process(notes, note.body);
        else if (is_note(&note, "CORE", NT_AUXV))
            notes->auxv = note.body;
        else if (is_note(&note, "CORE", NT_FILE) && !notes->files.list.count)
            read_files(&notes->files, note.body);
        else if (is_note(&note, "LINUX", NT_ARM_TLS) && notes->threads.count)
            copy_out(note.body, 0, &vector_last(&notes->threads)->thread_pointer, sizeof(uint64_t));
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
        copy_out(file, header.e_shoff, &first_section, sizeof(first_section));
    uint64_t note_bytes_left = file.size;
    Elf64_Phdr segment;
    for (size_t i = 0; i < first_section.sh_info; i++) {
        if (!elf_image_segment(file, &header, i, &segment)) {
            notes->truncated = true;
            break;
        }
        struct span bytes = slice(file, segment.p_offset, segment.p_filesz);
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
