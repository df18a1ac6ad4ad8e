/* Waits that may yet end, but that all lead to one task. */
#pragma once

#include "diagnose/findings/derivation.h"

void find_pileups(struct derivation *work);
void find_chain(struct derivation *work, bool is_hung);
