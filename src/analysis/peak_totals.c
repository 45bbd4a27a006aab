#include "analysis/peak_totals.h"

#include "analysis/object_totals.h"
#include "base/binary_search.h"
#include "base/stable_sort.h"

/* Ruby starts a GC after at most 32 MB of malloc, so ordinary garbage stays under twice that. But what a lazy
 * sweep frees between allocations is taken off that count, so the garbage of MANY_OBJECTS can grow from GC to GC. A
 * line's objects were being kept if a GC found over 1/ALIVE_ONE_IN of their bytes alive. */
enum { ORDINARY_GARBAGE = 64 << 20, LAZILY_SWEPT_GARBAGE = 128 << 20, MANY_OBJECTS = 256, ALIVE_ONE_IN = 4 };

static uint32_t process_of(const rbl_profile *profile, uint32_t thread) {
    return profile->threads.items[thread].process;
}

static bool choose_process(const rbl_profile *profile, rbl_peak *peak) {
    struct {
        int64_t bytes, kept;
    } *sums = calloc(profile->processes.len, sizeof *sums);
    if (!sums) return false;
    for (const rbl_peak_row *row = profile->peak_rows.items; row < profile->peak_rows.items + profile->peak_rows.len;
         row++)
        sums[process_of(profile, row->thread)].bytes +=
            rbl_min(row->bytes, RBL_MAX_SUM - sums[process_of(profile, row->thread)].bytes);
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        sums[process_of(profile, sample->thread)].kept += sample->values[RBL_VALUE_BYTES];
    }
    uint32_t best = process_of(profile, profile->peak_rows.items[0].thread);
    for (uint32_t i = 0; i < profile->processes.len; i++) {
        if (sums[i].bytes && sums[i].bytes - sums[i].kept > sums[best].bytes - sums[best].kept) best = i;
    }
    peak->process = best;
    peak->bytes = profile->filtered ? sums[best].bytes : profile->processes.items[best].peak_bytes;
    peak->kept = sums[best].kept;
    free(sums);
    return true;
}

static int by_spike(const void *left, const void *right) {
    const rbl_peak_line *a = left;
    const rbl_peak_line *b = right;
    if (a->spike != b->spike) return rbl_compare_signed(b->spike, a->spike);
    return a->bytes != b->bytes ? rbl_compare_signed(b->bytes, a->bytes) : rbl_compare(a->frame, b->frame);
}

static void find_spikes(rbl_peak *peak) {
    for (rbl_peak_line *line = peak->lines.items; line && line < peak->lines.items + peak->lines.len; line++) {
        int64_t most = line->objects >= MANY_OBJECTS ? LAZILY_SWEPT_GARBAGE : ORDINARY_GARBAGE;
        bool ordinary = line->garbage < most && line->bytes - line->garbage < line->bytes / ALIVE_ONE_IN;
        line->spike = rbl_max(line->bytes - line->kept - (ordinary ? line->garbage : 0), 0);
        peak->spike += line->spike;
    }
    if (peak->lines.items) rbl_stable_sort(peak->lines.items, peak->lines.len, sizeof(rbl_peak_line), by_spike);
}

bool rbl_total_peak(const rbl_profile *profile, rbl_peak *peak) {
    if (profile->peak_rows.len == 0) return true;
    rbl_app_frames app_frames = {0};
    rbl_map index = {0};
    bool done = choose_process(profile, peak) && rbl_app_frames_find(&app_frames, &profile->tables);
    int64_t objects = RBL_MAX_SUM;
    int64_t bytes = RBL_MAX_SUM;
    for (size_t i = 0; done && i < profile->peak_rows.len; i++) {
        const rbl_peak_row *row = &profile->peak_rows.items[i];
        if (process_of(profile, row->thread) != peak->process) continue;
        if ((objects -= row->objects) < 0 || (bytes -= row->bytes) < 0) break;
        rbl_frame_id frame = rbl_site_frame(&profile->tables, &app_frames, row->stack);
        rbl_peak_line *line = RBL_VEC_FIND_OR_ADD(&peak->lines, &index, frame, (rbl_peak_line){.frame = frame});
        done = line != NULL;
        if (!done) break;
        line->objects += row->objects;
        line->bytes += row->bytes;
        line->garbage += row->garbage;
        if (row->bytes >= line->heaviest.bytes) line->heaviest = *row;
        peak->time = row->time;
    }
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        if (!done) break;
        uint32_t found = rbl_map_get(&index, rbl_site_frame(&profile->tables, &app_frames, rbl_whole_stack(sample)));
        if (found && process_of(profile, sample->thread) == peak->process)
            peak->lines.items[found - 1].kept += sample->values[RBL_VALUE_BYTES];
    }
    find_spikes(peak);
    rbl_app_frames_free(&app_frames);
    rbl_map_free(&index);
    return done;
}
