/* What scripts/make-layout compiles to learn a release's structs. */
#define HAVE_CONFIG_H
#include <config.h>

#include <sys/types.h>

#include <shell.h>
