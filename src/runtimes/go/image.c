/*
 * The runtime's moduledata record is found by its first two words, which point to the header of
 * the pclntab and just past it. They are read from the process, where a PIE's are relocated.
 */
#include "runtimes/go/image.h"

#include "base/clock.h"

#define CHUNK_WORDS 8192
#define LONGEST_HEADER 256

struct table_header {
    uint32_t version;
    uint8_t padding[2], pc_quantum, pointer_size;
    uint64_t function_count, file_count, unused;
    uint64_t function_names, unit_files, file_names, pc_values, functions;
};

/* Words of moduledata. */
enum {
    FIRST_PC = 20,
    LAST_PC,
    TEXT,
    DATA = 26,
    BSS = 28,
    PLAIN_BSS = 30,
    FUNCTION_DATA_1_18 = 38,
    FUNCTION_DATA_1_20 = 40,
    FIRST_CANDIDATE = 34,
    MODULE_WORDS = FIRST_CANDIDATE + GO_DATA_CANDIDATES,
};

bool go_built(struct module *module)
{
    const struct elf_file *file = module->file;
    // A plugin may have only the note.
    IN_MODULE (module, GUARD_FILE)
        return file && (elf_file_section(file, ".go.buildinfo").size ||
                        elf_file_section(file, ".gopclntab").size ||
                        elf_file_section(file, ".note.go.buildid").size);
    return false;
}

bool go_is_plugin(struct module *module)
{
    struct symbol_match match;
    return !module->is_executable && module_find_export(module, "runtime.allgs", &match);
}

static bool read_image(struct memory *live, struct module *module, uint64_t address,
                       struct go_image *image)
{
    uint64_t words[MODULE_WORDS];
    struct table_header header;
    if (!memory_read(live, address, words, sizeof(words)) ||
        module_read(module, words[0], &header, sizeof(header)) != sizeof(header) ||
        (header.version != PCLNTAB_1_18 && header.version != PCLNTAB_1_20) ||
        header.pointer_size != sizeof(uint64_t) || words[0] + header.function_names != words[1] ||
        header.function_count > (module->end - module->start) / sizeof(uint64_t))
        return false;
    *image = (struct go_image){
        .module = module,
        .version = header.version,
        .pc_quantum = header.pc_quantum,
        .function_count = header.function_count,
        .function_names = words[0] + header.function_names,
        .unit_files = words[0] + header.unit_files,
        .file_names = words[0] + header.file_names,
        .pc_values = words[0] + header.pc_values,
        .functions = words[0] + header.functions,
        .function_data =
            words[header.version == PCLNTAB_1_18 ? FUNCTION_DATA_1_18 : FUNCTION_DATA_1_20],
        .text = words[TEXT],
        .first_pc = words[FIRST_PC],
        .last_pc = words[LAST_PC],
        .globals = {{words[DATA], words[DATA + 1]}, {words[BSS], words[BSS + 1]}},
        .plain_globals = {words[PLAIN_BSS], words[PLAIN_BSS + 1]},
    };
    memcpy(image->function_data_candidates, words + FIRST_CANDIDATE,
           sizeof(image->function_data_candidates));
    return module_holds(module, image->text) && module_holds(module, image->first_pc) &&
           module_holds(module, image->last_pc - 1);
}

static bool search_mapping(const struct process *process, struct module *module,
                           const struct mapping *mapping, struct go_image *image)
{
    struct memory *live = &process->target->memory;
    AUTO_FREE(uint64_t) words = xcalloc(CHUNK_WORDS + 1, sizeof(*words));
    uint64_t end = MIN(mapping->end, module->end);
    for (uint64_t at = mapping->start; at < end && !deadline_passed(process->deadline);
         at += CHUNK_WORDS * sizeof(*words)) {
        size_t size = MIN((CHUNK_WORDS + 1) * sizeof(*words), end - at);
        size_t count = live->read(live, at, words, size) / sizeof(*words);
        for (size_t i = 0; i + 1 < count; i++) {
            uint64_t gap = words[i + 1] - words[i];
            if (gap >= sizeof(struct table_header) && gap <= LONGEST_HEADER &&
                module_holds(module, words[i]) &&
                read_image(live, module, at + i * sizeof(*words), image))
                return true;
        }
    }
    return false;
}

bool go_image_find(const struct process *process, struct module *module, struct go_image *image)
{
    VECTOR_EACH (mapping, &process->maps->list)
        if (mapping->writable && mapping->inode && module_holds(module, mapping->start) &&
            search_mapping(process, module, mapping, image))
            return true;
    return false;
}
