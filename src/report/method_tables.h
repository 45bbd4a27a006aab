/* The text report's hot path and its tables of methods. */
#ifndef RBL_REPORT_METHOD_TABLES_H
#define RBL_REPORT_METHOD_TABLES_H

#include "analysis/hot_methods.h"
#include "analysis/hot_spots.h"
#include "analysis/report_scope.h"
#include "analysis/shared_analysis.h"
#include "report/text_format.h"

/* Set `page`, and zero the rest. Each function is false when memory runs out. */
typedef struct {
    const rbl_page *page;
    rbl_hot *hot; /* if the tables list frames as they are: with C frames, and for objects and system calls */
    const rbl_ruby_methods *methods;
    const rbl_app_frames *app_frames;
    rbl_spot_search search;
    int64_t weight; /* of what was added */
} rbl_method_tables;

bool rbl_method_tables_open(rbl_method_tables *tables, rbl_analysis *analysis);
void rbl_method_tables_free(rbl_method_tables *tables);

/* Adds the samples of a thread, or of RBL_EVERY_THREAD, whose state has its bit in `states`. */
void rbl_method_tables_add(rbl_method_tables *tables, uint32_t thread, unsigned states);

/* Adds the scope's samples, except idle waits for work. The tables must list Ruby methods. */
void rbl_method_tables_add_scope(rbl_method_tables *tables, const rbl_time_breakdown *breakdown,
                                 const rbl_scope *scope);

/* Writes the hot path of what was added, if it has several methods. The heading names `thread`, or `whose` if `thread`
 * is NULL. */
bool rbl_page_hot_path(rbl_method_tables *tables, const rbl_thread *thread, const char *whose);

/* Ends the heading that the caller began, lists the methods of what was added, and resets the weights. */
bool rbl_page_methods(rbl_method_tables *tables, size_t limit);

#endif
