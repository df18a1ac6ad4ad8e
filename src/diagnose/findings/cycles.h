/* The waits that can never end. */
#pragma once

#include "diagnose/findings/derivation.h"

/* Deadlocks, abandoned locks and suspended holders, by the holders that the waits name. */
void find_cycles(struct derivation *work);
/*
 * Processes in which no thread can run, whoever holds what. That proves the findings which only
 * another thread could have undone, and is a finding itself where there is none.
 */
void find_standstills(struct derivation *work);
