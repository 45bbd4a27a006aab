/* The exporters behind the table in export.c. They keep no state between calls, and none recurses on stack depth. */
#ifndef RBL_EXPORT_FORMATS_H
#define RBL_EXPORT_FORMATS_H

#include "export/export.h"

rbl_exporter rbl_export_collapsed;

#endif
