/* Distinguishes computing from waiting for a CPU, in wall mode. */
#ifndef RBL_ANALYSIS_CPU_WAITS_H
#define RBL_ANALYSIS_CPU_WAITS_H

#include "analysis/report_scope.h"
#include "analysis/ruby_methods.h"

/* Whether a stack ends in Ruby code, the GC, or a method of a core class that only computes. */
bool rbl_stack_cannot_block(const rbl_ruby_methods *methods, rbl_stack_id stack);

/* The time for which the scope had the GVL but waited for a CPU; 0 if its samples have no CPU time. A C method can also
 * block with the GVL, so the share of waiting is measured only in the stacks that cannot block. */
int64_t rbl_cpu_wait_of(const rbl_profile *profile, const rbl_ruby_methods *methods, const rbl_scope *scope);

#endif
