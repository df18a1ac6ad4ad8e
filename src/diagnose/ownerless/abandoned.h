/* The waits that a runtime has found nothing able to end. */
#pragma once

#include "diagnose/ownerless/inquiry.h"

/* Adds a finding for each place in which tasks wait so, and says what they hold up. */
void judge_abandoned_waits(struct inquiry *inquiry);
