#include "base/cgroup.h"

#include "base/alloc.h"
#include "base/file.h"

#include <fcntl.h>
#include <stdio.h>

static bool list_has(const char *list, const char *word)
{
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
    }
    return false;
}

/* Each line is ID:CONTROLLERS:PATH. The result points into `lines`, which is cut up. */
static const char *find_path(char *lines, const char *controller)
{
    for (char *line; (line = strsep(&lines, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (controller ? list_has(controllers, controller) : !*controllers))
            return line;
    }
    return NULL;
}

static const char *mount_table(void)
{
    static struct text table;
    if (!table.bytes)
        file_read(AT_FDCWD, "/proc/self/mountinfo", 64 * MIB, &table);
    return text_string(&table);
}

/* In a container, the mount's root may be the container's own group. */
static bool place_in_mount(const char *line, const char *controller, const char *path,
                           struct cgroup_place *place)
{
    char root[1024], point[1024], type[16], options[256];
    const char *source = strstr(line, " - cgroup");
    if (!source || sscanf(line, "%*s %*s %*s %1023s %1023s", root, point) != 2 ||
        sscanf(source, " - %15s %*s %255s", type, options) != 2 ||
        !(controller ? list_has(options, controller) : same_string(type, "cgroup2")))
        return false;
    size_t skipped = same_string(root, "/") ? 0 : strlen(root);
    if (strncmp(path, root, skipped) != 0 || (path[skipped] && path[skipped] != '/'))
        return false;
    const char *below = same_string(path + skipped, "/") ? "" : path + skipped;
    place->mount_length = strlen(point);
    return snprintf(place->directory, PATH_MAX, "%s%s", point, below) < PATH_MAX;
}

bool cgroup_find(const char *membership, const char *controller, struct cgroup_place *place)
{
    AUTO_FREE(char) groups = xstrdup(membership);
    const char *path = find_path(groups, controller);
    // That is how a group outside our cgroup namespace is spelled.
    if (!path || starts_with(path, "/.."))
        return false;
    AUTO_FREE(char) mounts = xstrdup(mount_table());
    char *rest = mounts;
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (place_in_mount(line, controller, path, place))
            return true;
    return false;
}

bool cgroup_ascend(struct cgroup_place *place)
{
    char *slash = strrchr(place->directory + place->mount_length, '/');
    if (slash)
        *slash = '\0';
    return slash;
}

bool cgroup_read(const struct cgroup_place *place, const char *name, char *buffer, size_t size)
{
    AUTO_FREE(char) path = xasprintf("%s/%s", place->directory, name);
    return file_read_short(AT_FDCWD, path, buffer, size) > 0;
}
