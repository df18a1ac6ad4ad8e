#include "runtimes/python/library.h"

#include "base/text.h"

static struct package package_in(const char *file)
{
    struct package package = package_under(file, "/site-packages/");
    return package.name ? package : package_under(file, "/dist-packages/");
}

const char *py_library_file(const char *file)
{
    static const char directory[] = "/python3.";
    if (!file || package_in(file).name)
        return NULL;
    if (starts_with(file, "<frozen "))
        return file;
    for (const char *at = file; (at = strstr(at, directory)); at++) {
        const char *rest = at + strlen(directory);
        rest += strspn(rest, "0123456789");
        rest += *rest == 't';
        const char *parent = at;
        while (parent > file && parent[-1] != '/')
            parent--;
        if (*rest == '/' && (starts_with(parent, "lib/") || starts_with(parent, "lib64/")))
            return rest + 1;
    }
    return NULL;
}

bool py_frame_is_library(const struct frame_names *frame)
{
    if (same_string(frame->origin, PY_LABEL))
        return py_library_file(frame->file);
    // A program may have the interpreter linked into it.
    return py_library_file(frame->module) ||
           string_matches(frame->function, LIST("_Py[A-Z_]*", "Py[A-Z]*_[A-Z]*", "Py_[A-Z]*"));
}

struct package py_frame_package(const struct frame_names *frame)
{
    return package_in(same_string(frame->origin, PY_LABEL) ? frame->file : frame->module);
}

/* A program may put files of its own beside the library's, so the module must be a known one. */
static bool is_standard_module(const char *name)
{
    static const char modules[] =
        " _collections_abc _pydatetime _pydecimal _pyio _pyrepl _sitebuiltins _strptime"
        " _threading_local _weakrefset abc argparse ast asyncio base64 bdb bisect bz2 cProfile"
        " calendar cmd code codecs collections compression concurrent configparser contextlib"
        " contextvars copy copyreg csv ctypes curses dataclasses datetime dbm decimal difflib dis"
        " doctest email encodings enum filecmp fileinput fnmatch fractions ftplib functools"
        " genericpath getpass gettext glob gzip hashlib heapq hmac html http imaplib importlib"
        " inspect io ipaddress json linecache locale logging lzma mailbox mimetypes"
        " multiprocessing numbers operator optparse os pathlib pdb pickle pkgutil platform poplib"
        " posixpath pprint profile pty queue random re reprlib runpy sched secrets selectors"
        " shelve shlex shutil signal site smtplib socket socketserver sqlite3 sre_compile"
        " sre_parse ssl stat statistics string struct subprocess tarfile telnetlib tempfile"
        " textwrap threading timeit tkinter tokenize tomllib trace traceback tracemalloc types"
        " typing unittest urllib uuid warnings weakref webbrowser wsgiref xml xmlrpc zipfile"
        " zipimport zoneinfo ";
    AUTO_FREE(char) word = xasprintf(" %.*s ", (int)strcspn(name, "./> "), name);
    return strstr(modules, word);
}

bool py_frame_is_public(const struct frame_names *frame)
{
    const char *file = same_string(frame->origin, PY_LABEL) ? py_library_file(frame->file) : NULL;
    return file &&
           is_standard_module(file + (starts_with(file, "<frozen ") ? strlen("<frozen ") : 0));
}
