#include "cli/input_times.h"

#include "base/clock.h"
#include "format/recording_times.h"

#include <fcntl.h>
#include <unistd.h>

/* A segment's name, its modification time and its progress are each within this of the time that they stand for. */
#define MARGIN (3 * RBL_SECOND)

/* A segment that was modified later than this after its start has probably been copied. */
#define LONGEST_SEGMENT (120 * RBL_SECOND)

/* UTC times. The end is somewhere between its two bounds. */
typedef struct {
    int64_t start, earliest_end, latest_end;
    bool known;
} file_times;

static file_times times_of(const rbl_input_file *file) {
    file_times times = {0};
    if (rbl_input_file_is_segment(file, &times.start) && file->modified >= times.start / RBL_SECOND - 1 &&
        file->modified <= (times.start + LONGEST_SEGMENT) / RBL_SECOND) {
        return (file_times){times.start, times.start, file->modified * RBL_SECOND, true};
    }
    int fd = file->size < 0 ? -1 : open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    times.known = fd >= 0 && rbl_recording_times(fd, &times.start, &times.latest_end);
    times.earliest_end = times.latest_end;
    if (fd >= 0) close(fd);
    return times;
}

/* A time that counts from the start, or is a time of day, can be placed only if every file's times are known. The end
 * may be later than it seems, since a file may be unknown or still growing. */
static void choose_window(const rbl_filter *filter, file_times all, rbl_reading *reading) {
    bool any = all.start <= all.latest_end;
    int64_t epoch = any ? all.start : 0;
    int64_t end = any ? all.latest_end - epoch : 0;
    int64_t from = filter->from.kind ? rbl_time_spec_offset(filter->from, epoch, 0, end) : 0;
    int64_t to = filter->to.kind ? rbl_time_spec_offset(filter->to, epoch, rbl_clamp(from, 0, end), end) : 0;
    bool has_from = filter->from.kind && (all.known || filter->from.kind == RBL_TIME_SPEC_UTC);
    bool has_to = filter->to.kind && filter->to.kind != RBL_TIME_SPEC_BEFORE_END &&
                  (all.known || filter->to.kind == RBL_TIME_SPEC_UTC);
    if (filter->from.kind == RBL_TIME_SPEC_BEFORE_END && any) {
        from = all.earliest_end - epoch - filter->from.time;
        has_from = true;
    }
    reading->skips = has_from || has_to;
    reading->from = has_from ? epoch + rbl_clamp(from, -epoch, RBL_MAX_SUM) - MARGIN : INT64_MIN;
    reading->to = has_to ? epoch + rbl_clamp(to, -epoch, RBL_MAX_SUM) + MARGIN : INT64_MAX;
}

bool rbl_input_times_narrow(const rbl_filter *filter, rbl_input_list *list, rbl_reading *reading) {
    if (!filter->from.kind && !filter->to.kind) return true;
    file_times *times = calloc(list->len + 1, sizeof *times);
    if (!times) return false;
    file_times all = {INT64_MAX, INT64_MIN, INT64_MIN, true};
    size_t first = 0;
    size_t last = 0;
    for (size_t i = 0; i < list->len; i++) {
        times[i] = times_of(&list->items[i]);
        all.known &= times[i].known || list->items[i].size == 0;
        if (!times[i].known) continue;
        if (times[i].start < all.start) all.start = times[first = i].start;
        if (times[i].latest_end >= all.latest_end) all.latest_end = times[last = i].latest_end;
        all.earliest_end = rbl_max(all.earliest_end, times[i].earliest_end);
    }
    choose_window(filter, all, reading);
    size_t kept = 0;
    for (size_t i = 0; i < list->len; i++) {
        bool outside = times[i].known && (times[i].latest_end + MARGIN < reading->from || times[i].start > reading->to);
        if (outside && i != first && i != last) {
            free(list->items[i].path);
        } else {
            list->items[kept++] = list->items[i];
        }
    }
    list->len = kept;
    free(times);
    return true;
}
