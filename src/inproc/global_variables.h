/* Names global variables from Ruby's table of them. Reading one through the API would run its getter, which can do
 * anything. Call it with the GVL in the only Ractor. */
#ifndef RBL_INPROC_GLOBAL_VARIABLES_H
#define RBL_INPROC_GLOBAL_VARIABLES_H

#include "inproc/ruby_compat.h"

/* 0 if no global without a getter of its own has `value`, or the table cannot be found. */
ID rbl_global_with_value(VALUE value);

#endif
