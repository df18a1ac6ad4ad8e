/* The options of every command that dumps a process. */
#pragma once

#include "cli/options.h"
#include "dump/dump.h"
#include "target/selection.h"

struct dump_settings {
    struct dump_options options;
    struct id_list pids;
    int64_t sample_for;                /* or 0 */
    VECTOR(struct selector) selectors; /* asked anew for each dump */
    VECTOR(const char *) plugins;
};

/* The settings of all three groups are a struct dump_settings. */
extern const struct option_spec process_option_specs[];   /* -p, --name, --children… */
extern const struct option_spec capture_option_specs[];   /* --stop, --timeout, --fibers… */
extern const struct option_spec debuginfo_option_specs[]; /* --debuginfo-path, --debuginfod */

/* Takes the operands for more of -p, and fails if there is then no process. */
MUST_CHECK struct error *dump_settings_add_operands(struct dump_settings *settings,
                                                    char **operands);
/* Settings start as all zeros. After parsing, this fills in the defaults and checks the whole. */
MUST_CHECK struct error *dump_settings_finish(struct dump_settings *settings);
void dump_settings_free(struct dump_settings *settings);

/* dumper_dump, with a last resort against a file system that never answers (backstop.h). */
MUST_CHECK struct error *dump_with_backstop(struct dumper *dumper,
                                            const struct dump_settings *settings,
                                            struct report *report);
MUST_CHECK struct error *sample_with_backstop(struct dumper *dumper,
                                              const struct dump_settings *settings,
                                              const struct sampling *sampling,
                                              struct report *report);
/* The same for dump_core. */
MUST_CHECK struct error *dump_core_with_backstop(const struct dump_settings *settings,
                                                 const char *path, const char *executable,
                                                 struct report *report);
