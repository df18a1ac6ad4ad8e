#include "modules/debug_search.h"

#include "base/arena.h"
#include "base/file.h"
#include "modules/debuginfod.h"

#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stdio.h>

#define SYSTEM_DIRECTORY "/usr/lib/debug"
#define OUR_ROOT (-1)

/* The places to look in, best first. A path that the target chose is tried only in its root. */
struct places {
    VECTOR(struct place {
        int root;
        const char *path;
        bool is_guess; /* nothing says that the file there is meant for this module */
    })
    list;
    struct arena arena;
    bool guessing;
};

static PRINTF_LIKE(3, 4) void add_place(struct places *places, int root, const char *format, ...)
{
    AUTO_TEXT struct text path = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&path, format, arguments);
    va_end(arguments);
    struct place place = {root, arena_strdup(&places->arena, text_string(&path)), places->guessing};
    vector_push(&places->list, place);
}

static void free_places(struct places *places)
{
    vector_free(&places->list);
    arena_free(&places->arena);
}

static int owner_root(const struct debug_search *search, const struct debug_request *request)
{
    return request->owner_in_our_root ? OUR_ROOT : search->root_dir;
}

/* As seen from inside root. The maps of a chrooted process show paths as seen from outside. */
static const char *owner_directory(struct places *places, int root, const char *path)
{
    char link[48], prefix[PATH_MAX];
    snprintf(link, sizeof(link), "/proc/self/fd/%d", root);
    ssize_t length = root == OUR_ROOT ? -1 : readlink(link, prefix, sizeof(prefix));
    if (length > 1 && strncmp(path, prefix, (size_t)length) == 0 && path[length] == '/')
        path += length;
    const char *slash = strrchr(path, '/');
    return slash ? arena_strndup(&places->arena, path, (size_t)(slash - path)) : ".";
}

/* Steps through a list separated by colons. NULL at its end. */
static const char *next_directory(struct places *places, const char **list)
{
    if (!*list || !*(*list += strspn(*list, ":")))
        return NULL;
    size_t length = strcspn(*list, ":");
    *list += length;
    return arena_strndup(&places->arena, *list - length, length);
}

/* A stored report can claim any build ID, and it becomes part of a path. */
static bool is_build_id(const char *id)
{
    return id && strlen(id) > 2 && !id[strspn(id, "0123456789abcdef")];
}

static void add_by_build_id(struct places *places, int root, const char *directory, const char *id)
{
    if (is_build_id(id))
        add_place(places, root, "%s/.build-id/%.2s/%s.debug", directory, id, id + 2);
}

static void add_in_given_directory(struct places *places, const char *directory,
                                   const struct debug_request *request, const char *beside)
{
    add_by_build_id(places, OUR_ROOT, directory, request->build_id);
    if (request->link) {
        const char *name = path_basename(request->link);
        add_place(places, OUR_ROOT, "%s/%s", directory, name);
        add_place(places, OUR_ROOT, "%s/.dwz/%s", directory, name);
        if (!strstr(beside, ".."))
            add_place(places, OUR_ROOT, "%s/%s/%s", directory, beside, name);
    }
    if (is_build_id(request->build_id)) {
        const char *name = path_basename(request->owner_path);
        add_place(places, OUR_ROOT, "%s/%s/debuginfo", directory, request->build_id);
        places->guessing = true;
        add_place(places, OUR_ROOT, "%s/%s.debug", directory, name);
        add_place(places, OUR_ROOT, "%s/%s", directory, name);
        places->guessing = false;
    }
}

static void list_places(struct places *places, const struct debug_search *search,
                        const struct debug_request *request)
{
    int root = owner_root(search, request);
    const char *beside = owner_directory(places, root, request->owner_path), *link = request->link;
    for (const char *list = search->paths, *directory; (directory = next_directory(places, &list));)
        add_in_given_directory(places, directory, request, beside);

    add_by_build_id(places, OUR_ROOT, SYSTEM_DIRECTORY, request->build_id);
    if (search->root_dir != OUR_ROOT)
        add_by_build_id(places, search->root_dir, SYSTEM_DIRECTORY, request->build_id);
    if (link && link[0] == '/') {
        add_place(places, root, "%s", link);
    } else if (link) {
        if (!same_string(link, path_basename(request->owner_path)))
            add_place(places, root, "%s/%s", beside, link);
        add_place(places, root, "%s/.debug/%s", beside, link);
        add_place(places, root, SYSTEM_DIRECTORY "%s/%s", beside, link);
    }
}

static void warn_unusable(struct warnings *warnings, const char *path, const char *cause)
{
    warnings_add(warnings, WARNING_NOTE, "debuginfo_unusable", "cannot use the debug file %s: %s",
                 path, cause);
}

static struct elf_file *open_place(const struct place *place, struct warnings *warnings)
{
    int fd = place->root == OUR_ROOT ? file_open_regular(AT_FDCWD, place->path)
                                     : file_open_in_root(place->root, place->path);
    if (fd < 0) {
        if (errno != ENOENT && errno != ENOTDIR && !place->is_guess)
            warn_unusable(warnings, place->path, file_strerror(errno));
        return NULL;
    }
    struct elf_file *file;
    AUTO_ERROR struct error *error = elf_file_open(fd, place->path, &file);
    if (error && !place->is_guess)
        warn_unusable(warnings, place->path, error->message);
    if (file)
        file->in_our_root = place->root == OUR_ROOT;
    return file;
}

/* Why the file cannot serve, or NULL. */
static const char *objection(const struct elf_file *file, const struct debug_request *request)
{
    if (elf_file_is_truncated(file))
        return "it is truncated";
    if (request->build_id) {
        AUTO_FREE(char) id = elf_file_build_id(file);
        if (!same_string(id, request->build_id))
            return "it is from another build (its build ID differs)";
    } else if (libdeflate_crc32(0, file->bytes, file->size) != request->link_crc) {
        return "it is from another build (its checksum differs)";
    }
    GElf_Shdr header;
    if (!elf_file_has_dwarf(file) && !elf_file_find_section(file, ".symtab", &header) &&
        !elf_file_find_section(file, ".debug_str", &header))
        return "it has neither symbols nor DWARF";
    return NULL;
}

static struct elf_file *try_place(const struct place *place, const struct debug_request *request,
                                  struct warnings *warnings)
{
    struct elf_file *file = open_place(place, warnings);
    const char *cause = file ? objection(file, request) : NULL;
    if (!cause)
        return file;
    if (!place->is_guess)
        warn_unusable(warnings, place->path, cause);
    elf_file_close(file);
    return NULL;
}

static struct elf_file *fetch(const struct debug_search *search,
                              const struct debug_request *request, struct warnings *warnings)
{
    AUTO_FREE(char) path = NULL;
    AUTO_ERROR struct error *error =
        debuginfod_fetch(search, request->build_id, path_basename(request->owner_path), &path);
    if (error)
        warnings_add(warnings, WARNING_NOTE, "debuginfod_failed",
                     "cannot fetch debug information for %s from debuginfod: %s",
                     request->owner_path, error->message);
    return path ? try_place(&(struct place){OUR_ROOT, path}, request, warnings) : NULL;
}

struct elf_file *debug_search_find(const struct debug_search *search,
                                   const struct debug_request *request, struct warnings *warnings)
{
    struct places places = {0};
    struct elf_file *file = NULL;
    list_places(&places, search, request);
    for (size_t i = 0; i < places.list.count && !file; i++)
        file = try_place(&places.list.items[i], request, warnings);
    free_places(&places);
    if (!file && search->debuginfod && !request->local_only && is_build_id(request->build_id))
        file = fetch(search, request, warnings);
    return file;
}

struct elf_file *debug_search_split(const struct debug_search *search,
                                    const struct debug_request *request, const char *directory,
                                    struct warnings *warnings,
                                    struct error *(*accept)(struct elf_file *file, void *argument),
                                    void *argument)
{
    struct places places = {0};
    int root = owner_root(search, request);
    const char *link = request->link, *name = path_basename(link);
    const char *beside = owner_directory(&places, root, request->owner_path);
    for (const char *list = search->paths, *given; (given = next_directory(&places, &list));)
        add_place(&places, OUR_ROOT, "%s/%s", given, name);
    if (link[0] == '/')
        add_place(&places, root, "%s", link);
    else if (directory && directory[0] == '/')
        add_place(&places, root, "%s/%s", directory, link);
    if (link[0] != '/' && link != name)
        add_place(&places, root, "%s/%s", beside, link);
    add_place(&places, root, "%s/%s", beside, name);

    struct elf_file *accepted = NULL;
    for (size_t i = 0; i < places.list.count && !accepted; i++) {
        struct elf_file *file = open_place(&places.list.items[i], warnings);
        if (!file)
            continue;
        AUTO_ERROR struct error *error = accept(file, argument);
        if (error) {
            warn_unusable(warnings, file->path, error->message);
            elf_file_close(file);
        } else {
            accepted = file;
        }
    }
    free_places(&places);
    return accepted;
}
