/* Sums for the memory modes: by class, and by the line that made the objects. Each list is zeroed before, and freed
 * after, by the caller; a function that fills one is false when memory runs out. */
#ifndef RBL_ANALYSIS_OBJECT_TOTALS_H
#define RBL_ANALYSIS_OBJECT_TOTALS_H

#include "analysis/app_frames.h"
#include "profile/profile.h"

enum { RBL_OBJECT_PERIODS = 8 };

typedef struct {
    uint32_t owner; /* a frame or a function, or 0: each list says which */
    rbl_string_id class_name;
    int64_t objects, bytes;
    uint8_t periods; /* a bit for each equal part of the recording in which some were made */
} rbl_object_row;

typedef struct {
    rbl_object_row *items;
    size_t len, cap;
} rbl_object_rows;

/* By falling bytes, without owners. */
bool rbl_total_classes(const rbl_profile *profile, rbl_object_rows *rows);

/* The innermost frame of the app's own, else of any method, else RBL_NAME_GROWTH; or 0. */
rbl_frame_id rbl_site_frame(const rbl_tables *tables, const rbl_app_frames *app_frames, rbl_stack_id stack);

/* By falling bytes. The owner is the rbl_site_frame. */
bool rbl_total_sites(const rbl_profile *profile, rbl_object_rows *rows);

/* By function, then by falling bytes. What a function's callees made counts too. */
bool rbl_total_function_classes(const rbl_profile *profile, rbl_object_rows *rows);

#endif
