/* The processes' memory over time, in the text and JSON reports. Each returns false when memory runs out. */
#ifndef RBL_REPORT_MEMORY_TIMELINE_REPORT_H
#define RBL_REPORT_MEMORY_TIMELINE_REPORT_H

#include "report/json_writer.h"
#include "report/text_format.h"

/* A line for each of the largest processes. */
bool rbl_page_memory_timeline(const rbl_page *page);

/* The key "memory", unless nothing was read. */
bool rbl_json_memory_timeline(rbl_json *to);

#endif
