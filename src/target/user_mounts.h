/*
 * Mapped files on FUSE mounts. Their server may never answer, and by default it serves nobody but
 * the user who mounted it, not even root. So a child process asks it first, and can be given up on.
 */
#pragma once

#include "target/target_record.h"

/* Asks each such mount once, and records the answers in target->mounts. */
void user_mounts_probe(struct target *target, const struct maps *maps);
/* MOUNT_OPEN for a file anywhere else. */
enum mount_state user_mount_state(const struct target *target, const struct mapping *mapping);
/* A copy of a file on a MOUNT_PRIVATE mount, made as the target's user; or -1 with errno. */
int user_mount_copy(const struct target *target, const struct mapping *mapping);
