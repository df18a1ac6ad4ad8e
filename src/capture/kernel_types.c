/* libbpf would first copy and index all six megabytes, which takes as long as a small dump. */
#include "capture/kernel_types.h"

#include "base/guard.h"
#include "base/text.h"
#include "target/elf_image.h"

#include <fcntl.h>
#include <linux/btf.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* By kind: the words that follow a type's record, once and for each of its members. */
static const struct {
    uint8_t once, each;
} extra_words[] = {
    [BTF_KIND_INT] = {1},
    [BTF_KIND_ARRAY] = {3},
    [BTF_KIND_STRUCT] = {0, 3},
    [BTF_KIND_UNION] = {0, 3},
    [BTF_KIND_ENUM] = {0, 2},
    [BTF_KIND_FUNC_PROTO] = {0, 2},
    [BTF_KIND_VAR] = {1},
    [BTF_KIND_DATASEC] = {0, 3},
    [17] = {1},    // DECL_TAG, which older headers lack
    [19] = {0, 3}, // ENUM64
};

/* Before Linux 6.16 the file cannot be mapped. */
static void *map_or_read(int fd, size_t size)
{
    uint8_t *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes != MAP_FAILED || !guard_has_room(size))
        return bytes;
    bytes =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    ssize_t got = 1;
    for (size_t done = 0; bytes != MAP_FAILED && done < size && got > 0; done += (size_t)got)
        got = read(fd, bytes + done, size - done);
    return bytes;
}

bool kernel_types_open(struct kernel_types *types)
{
    AUTO_CLOSE int fd = open("/sys/kernel/btf/vmlinux", O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fstat(fd, &status) < 0 || (size_t)status.st_size < sizeof(struct btf_header))
        return false;
    const struct btf_header *header = map_or_read(fd, (size_t)status.st_size);
    if (header == MAP_FAILED)
        return false;
    struct span file = {.size = (size_t)status.st_size, .bytes = (const uint8_t *)header};
    *types = (struct kernel_types){
        .file = file,
        .records = span_slice(file, header->hdr_len + header->type_off, header->type_len),
        .names = span_slice(file, header->hdr_len + header->str_off, header->str_len),
    };
    return true;
}

void kernel_types_close(struct kernel_types *types)
{
    munmap((void *)types->file.bytes, types->file.size);
    vector_free(&types->offsets);
}

/* NULL beyond the last, and beyond one of a kind whose size we do not know. */
static const struct btf_type *type_with_id(struct kernel_types *types, uint32_t id)
{
    while (types->offsets.count < id) {
        if (types->next_offset + sizeof(struct btf_type) > types->records.size)
            return NULL;
        const struct btf_type *type = (const void *)(types->records.bytes + types->next_offset);
        unsigned kind = BTF_INFO_KIND(type->info);
        if (kind >= ARRAY_SIZE(extra_words))
            return NULL;
        vector_push(&types->offsets, (uint32_t)types->next_offset);
        size_t words = extra_words[kind].once + extra_words[kind].each * BTF_INFO_VLEN(type->info);
        types->next_offset += sizeof(*type) + words * sizeof(uint32_t);
    }
    return id ? (const void *)(types->records.bytes + types->offsets.items[id - 1]) : NULL;
}

static bool has_name(const struct kernel_types *types, uint32_t offset, const char *name,
                     size_t length)
{
    return offset + length < types->names.size && types->names.bytes[offset + length] == '\0' &&
           memcmp(types->names.bytes + offset, name, length) == 0;
}

/* Each name is stored once, so it is enough to compare where. */
static uint32_t find(struct kernel_types *types, unsigned kind, const char *name)
{
    AUTO_TEXT struct text delimited = {0};
    text_printf(&delimited, "%c%s", '\0', name);
    const uint8_t *before =
        memmem(types->names.bytes, types->names.size, delimited.bytes, delimited.length + 1);
    const struct btf_type *type;
    for (uint32_t id = 1; before && (type = type_with_id(types, id)); id++)
        if (types->names.bytes + type->name_off == before + 1 && BTF_INFO_KIND(type->info) == kind)
            return id;
    return 0;
}

uint32_t kernel_function_id(struct kernel_types *types, const char *name)
{
    return find(types, BTF_KIND_FUNC, name);
}

uint32_t kernel_struct_id(struct kernel_types *types, const char *name)
{
    return find(types, BTF_KIND_STRUCT, name);
}

static uint32_t size_of(struct kernel_types *types, uint32_t id)
{
    const struct btf_type *type = type_with_id(types, id);
    unsigned kind = type ? BTF_INFO_KIND(type->info) : BTF_KIND_UNKN;
    if (kind == BTF_KIND_TYPEDEF || kind == BTF_KIND_VOLATILE || kind == BTF_KIND_CONST)
        return size_of(types, type->type);
    return kind == BTF_KIND_INT || kind == BTF_KIND_STRUCT ? type->size : 0;
}

bool kernel_member_find(struct kernel_types *types, uint32_t structure, const char *path,
                        struct kernel_member *found)
{
    const struct btf_type *type = type_with_id(types, structure);
    unsigned kind = type ? BTF_INFO_KIND(type->info) : BTF_KIND_UNKN;
    if (kind != BTF_KIND_STRUCT && kind != BTF_KIND_UNION)
        return false;
    size_t length = strcspn(path, ".");
    const struct btf_member *members = (const void *)(type + 1);
    for (const struct btf_member *member = members; member < members + BTF_INFO_VLEN(type->info);
         member++) {
        bool is_named = has_name(types, member->name_off, path, length);
        if (is_named && !path[length])
            *found = (struct kernel_member){0, size_of(types, member->type)};
        else if (!(is_named || !member->name_off) ||
                 !kernel_member_find(types, member->type, is_named ? path + length + 1 : path,
                                     found))
            continue;
        found->offset += BTF_MEMBER_BIT_OFFSET(member->offset) / CHAR_BIT;
        return true;
    }
    return false;
}
