#include "target/rank.h"

#include "base/file.h"

#include <ctype.h>

void read_rank(struct target *target)
{
    // MPI's own come first: under mpirun in a Slurm job, all ranks inherit one SLURM_PROCID.
    static const char *const variables[] = {"OMPI_COMM_WORLD_RANK=", "PMIX_RANK=", "PMI_RANK=",
                                            "MV2_COMM_WORLD_RANK=", "SLURM_PROCID="};
    AUTO_TEXT struct text environment = {0};
    if (!file_read(target->memory_dir, "environ", MIB, &environment))
        return;
    size_t best = ARRAY_SIZE(variables);
    for (const char *at = text_string(&environment), *end = at + environment.length; at < end;
         at += strlen(at) + 1) {
        for (size_t i = 0; i < best; i++) {
            if (!starts_with(at, variables[i]) || !isdigit((unsigned char)at[strlen(variables[i])]))
                continue;
            target->identity.rank =
                (unsigned)MIN(strtoul(at + strlen(variables[i]), NULL, 10), INT32_MAX);
            best = i;
        }
    }
    target->identity.has_rank = best < ARRAY_SIZE(variables);
    if (environment.bytes)
        explicit_bzero(environment.bytes, environment.length);
}
