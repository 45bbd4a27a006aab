/* The readers of other tools' formats. Each leaves its result, or its failure, in the builder. */
#ifndef RBL_IMPORT_IMPORTERS_H
#define RBL_IMPORT_IMPORTERS_H

#include "import/parsed_document.h"

void rbl_import_stackprof(rbl_builder *in, rbl_value_at root);
void rbl_import_firefox(rbl_builder *in, rbl_value_at root);
void rbl_import_speedscope(rbl_builder *in, rbl_value_at root);
void rbl_import_pf2(rbl_builder *in, rbl_value_at root);
void rbl_import_rbspy(rbl_builder *in, rbl_text text);
void rbl_import_pprof(rbl_builder *in, rbl_text bytes);
void rbl_import_collapsed(rbl_builder *in, rbl_text text);

/* `start` is the start of a file, or with `whole` all of it. */
bool rbl_looks_like_pprof(rbl_text start, bool whole);
bool rbl_looks_like_collapsed(rbl_text start, bool whole);

#endif
