/*
 * Loads an object file as a JIT would, registers it for debuggers, and blocks inside it.
 * Usage: jit_host OBJECT [many | loop | huge | unregistered | twice | covered | changing |
 *                         scramble SEED]
 */
#include "target.h"

#include <elf.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#define MAX_SIZE (1 << 16)
#define MANY 20000

struct entry {
    struct entry *next;
    struct entry *previous;
    const void *image;
    uint64_t size;
};

struct {
    uint32_t version;
    uint32_t action;
    struct entry *relevant;
    struct entry *first;
} __jit_debug_descriptor = {.version = 1};

static struct entry *register_object(const void *image, size_t size)
{
    struct entry *entry = calloc(1, sizeof(*entry));
    CHECK(entry);
    *entry = (struct entry){.next = __jit_debug_descriptor.first, .image = image, .size = size};
    if (entry->next)
        entry->next->previous = entry;
    __jit_debug_descriptor.first = entry;
    return entry;
}

static Elf64_Shdr *sections_of(char *image)
{
    return (Elf64_Shdr *)(image + ((Elf64_Ehdr *)image)->e_shoff);
}

static const Elf64_Sym *find_symbol(char *image, const char *name)
{
    const Elf64_Shdr *sections = sections_of(image), *table = sections;
    while (table->sh_type != SHT_SYMTAB)
        table++;
    const Elf64_Sym *symbol = (Elf64_Sym *)(image + table->sh_offset);
    while (strcmp(image + sections[table->sh_link].sh_offset + symbol->st_name, name) != 0)
        symbol++;
    return symbol;
}

/* A copy of the object that claims other addresses. */
static void register_copy(const char *image, size_t size, unsigned text_index, uint64_t start,
                          uint64_t length)
{
    char *copy = malloc(size);
    CHECK(copy);
    memcpy(copy, image, size);
    sections_of(copy)[text_index].sh_addr = start;
    sections_of(copy)[text_index].sh_size = length;
    register_object(copy, size);
}

static void register_many(const char *image, size_t size, unsigned text_index)
{
    for (size_t i = 1; i <= MANY; i++)
        register_copy(image, size, text_index, i * 4096, 64);
}

/* A long range over the code, and a short one that starts between the two. */
static void register_cover(const char *image, size_t size, unsigned text_index, uint64_t code)
{
    register_copy(image, size, text_index, code - 64, MAX_SIZE);
    register_copy(image, size, text_index, code - 32, 16);
}

static void scramble(char *image, size_t size, unsigned seed)
{
    for (int i = 0; i < 40; i++)
        image[rand_r(&seed) % size] = (char)rand_r(&seed);
}

static void *keep_changing(void *image)
{
    for (uint32_t count = 0;; count++) {
        memcpy((char *)image + EI_PAD, &count, sizeof(count));
        usleep(100);
    }
    return NULL;
}

static FRAME void block(void)
{
    say_ready();
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    static _Alignas(16) char image[MAX_SIZE];
    const char *mode = argc > 2 ? argv[2] : "";
    FILE *file = fopen(argv[1], "rb");
    CHECK(file);
    size_t size = fread(image, 1, sizeof(image), file);
    CHECK(size > 0 && size < sizeof(image));

    const Elf64_Sym *symbol = find_symbol(image, "jit_outer");
    Elf64_Shdr *text = &sections_of(image)[symbol->st_shndx];
    char *code = mmap(NULL, MAX_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    memcpy(code, image + text->sh_offset, text->sh_size);
    CHECK(mprotect(code, MAX_SIZE, PROT_READ | PROT_EXEC) == 0);
    text->sh_addr = (uintptr_t)code;
    void (*outer)(void (*)(void)) = (void (*)(void (*)(void)))(code + symbol->st_value);

    struct entry *entry = register_object(image, size);
    if (strcmp(mode, "many") == 0)
        register_many(image, size, symbol->st_shndx);
    else if (strcmp(mode, "loop") == 0)
        entry->next = entry;
    else if (strcmp(mode, "huge") == 0)
        entry->size = UINT64_MAX / 2;
    else if (strcmp(mode, "unregistered") == 0)
        __jit_debug_descriptor.first = NULL;
    else if (strcmp(mode, "twice") == 0)
        register_object(image, size);
    else if (strcmp(mode, "covered") == 0)
        register_cover(image, size, symbol->st_shndx, text->sh_addr);
    else if (strcmp(mode, "changing") == 0)
        start_thread("changer", keep_changing, image);
    else if (strcmp(mode, "scramble") == 0)
        scramble(image, size, (unsigned)strtoul(argv[3], NULL, 10));
    outer(block);
    KEEP_FRAME();
    return 0;
}
