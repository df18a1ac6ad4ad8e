/* The input is a core file, taken as far as its snapshot. */
#include "support/fuzz.h"

#include "base/file.h"
#include "capture/capture.h"
#include "target/core.h"

#include <errno.h>
#include <fcntl.h>

static const char *core_path;

/* A core may name any file. Only the core itself is opened, and also serves as "/self". */
REPLACE(file_open_regular, open_only_the_input);

int open_only_the_input(int directory, const char *path)
{
    (void)directory;
    errno = ENOENT;
    bool is_input = same_string(path, core_path) || same_string(path, "/self");
    return is_input ? open(core_path, O_RDONLY | O_CLOEXEC) : -1;
}

static void read_both_ends(struct memory *memory, const struct maps *maps)
{
    uint64_t previous_end = 0;
    uint8_t bytes[256];
    VECTOR_EACH (mapping, &maps->list) {
        REQUIRE(previous_end <= mapping->start && mapping->start < mapping->end);
        memory->read(memory, mapping->start, bytes, sizeof(bytes));
        memory->read(memory, mapping->end - sizeof(bytes) / 2, bytes, sizeof(bytes));
        previous_end = mapping->end;
    }
}

/* ASan sees past the end of the input itself, but not past that of a mapped file. */
static void parse_in_place(struct span file)
{
    struct core_notes notes = {0};
    error_free(core_notes_parse(&notes, file));
    core_notes_free(&notes);
    struct span id = elf_image_build_id(file);
    REQUIRE(!id.size || (id.bytes >= file.bytes && id.bytes + id.size <= file.bytes + file.size));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    parse_in_place((struct span){0, size, data});
    core_path = fuzz_file(data, size);
    struct target target;
    AUTO_ERROR struct error *error = target_open_core(&target, &(struct core_request){core_path});
    if (error)
        return 0;

    struct snapshot snapshot;
    struct warnings warnings = {0};
    snapshot_init(&snapshot, target.arch);
    capture_from_core(&target, &snapshot, &warnings);
    read_both_ends(&snapshot.bytes.memory, &snapshot.maps);
    if (thread_has_registers(&snapshot.threads.items[0]) && snapshot.maps.list.count)
        fuzz_understood();
    warnings_free(&warnings);
    snapshot_free(&snapshot);
    target_close(&target);
    return 0;
}
