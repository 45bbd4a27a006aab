/* The findings for exceptions and logging, which can be recognised anywhere in a stack. */
#include "analysis/call_path.h"
#include "analysis/line_patterns.h"
#include "base/clock.h"
#include "base/text.h"
#include "report/finding_text.h"

/* In percent of the thread's time at work. */
enum { EXCEPTIONS_SHARE = 10, LOGGING_SHARE = 15 };

enum { MANY_RAISES = 100, LOGGING_SAMPLES = 8, SEVERAL_REQUESTS = 5 };

#define LEAST_LOGGING (3 * RBL_MS)

/* How far above the hottest line a log message is looked for. */
enum { MESSAGE_CALLERS = 12 };

/* The most that one raise is taken to cost, with its message, backtrace and rescue. Its line may do other work too. */
#define LONGEST_RAISE (200 * RBL_US)

static const char *const LOG_METHODS[] = {"debug", "info", "warn", "error", "fatal", "unknown", "add", "log", "<<"};

static rbl_text name_at(const rbl_rule_context *context, rbl_stack_id stack) {
    return rbl_name_of(&context->profile->tables, rbl_stack_function(&context->profile->tables, stack));
}

static void begin(rbl_rule_context *context, rbl_finding_kind kind, int64_t part, int64_t saving) {
    rbl_finding_begin(context, (rbl_finding){.kind = kind,
                                             .thread = rbl_rule_subject(context),
                                             .part = part,
                                             .whole = context->times.work,
                                             .saving = saving});
}

/* The stack that ends in the line that raised, if that was in the scope. */
static rbl_stack_id raiser(const rbl_rule_context *context, const rbl_raise *raised) {
    bool own = rbl_scope_has(context->profile, &context->scope, raised->thread, raised->request);
    return own ? context->methods.stacks.items[raised->stack].owner : 0;
}

static rbl_frame_id frame_of(const rbl_rule_context *context, rbl_stack_id stack) {
    return rbl_stack_at(&context->profile->tables, stack)->frame;
}

/* The key is the class and the frame. */
static rbl_keyed_weight commonest_raise(rbl_rule_context *context) {
    const rbl_profile *profile = context->profile;
    rbl_weight_map counts = {0};
    for (size_t i = 0; i < profile->raises.len; i++) {
        const rbl_raise *raised = &profile->raises.items[i];
        rbl_stack_id stack = raiser(context, raised);
        if (stack) rbl_weight_map_add(&counts, rbl_pair(raised->class_name, frame_of(context, stack)), raised->count);
    }
    context->failed |= counts.failed;
    return rbl_weight_map_take_max(&counts);
}

void rbl_rule_exceptions(rbl_rule_context *context) {
    rbl_keyed_weight raises = commonest_raise(context);
    if (raises.weight < MANY_RAISES) return;
    rbl_frame_id frame = (rbl_frame_id)raises.key;
    rbl_function_id function = rbl_frame_at(&context->profile->tables, frame)->function;
    rbl_spot_mark_method(&context->cpu, context->methods.method_of.items[function]);
    rbl_spot_keep_line(&context->cpu, frame);
    rbl_spot spot = rbl_spot_of(&context->cpu);
    if (!rbl_rule_is_notable(context, spot.weight, context->times.work, EXCEPTIONS_SHARE) ||
        spot.weight / raises.weight > LONGEST_RAISE) {
        return;
    }
    rbl_spot_remove(&context->cpu);
    begin(context, RBL_FINDING_EXCEPTIONS, spot.weight, spot.weight);
    rbl_finding_place(context, spot.frame);
    rbl_out_puts(context->page.out, " raised ");
    rbl_page_name(&context->page, (rbl_string_id)(raises.key >> 32));
    rbl_out_printf(context->page.out, " %s times, and that line takes ", rbl_format_count(raises.weight).text);
    rbl_finding_cost(context, spot.weight);
    rbl_finding_end(context, &spot, "If this case is expected, test for it or return a value, and do not raise.");
}

/* Methods of a logger that take a block of other work, such as `tagged` or a middleware's `call`, do not count. */
static bool logs(rbl_text name) {
    rbl_text method = rbl_name_without_class(name);
    return rbl_text_index(method, LOG_METHODS, RBL_COUNT(LOG_METHODS)) < RBL_COUNT(LOG_METHODS) &&
           memmem(name.bytes, name.len - method.len, "Logger", strlen("Logger"));
}

/* Marks the stacks in a logger, at the line that called it. */
static void mark_logging(const rbl_rule_context *context, rbl_spot_search *search) {
    for (rbl_stack_id id = 1; id < search->places.len; id++) {
        rbl_stack_id place = search->places.items[rbl_stack_at(&context->profile->tables, id)->parent];
        search->places.items[id] =
            !place && logs(name_at(context, id)) ? rbl_ruby_caller(&context->methods, id) : place;
    }
}

/* The marked time of the scope's two heaviest requests, which may include the logger's setup. */
static int64_t in_heaviest_requests(rbl_rule_context *context, const rbl_spot_search *search) {
    rbl_weight_map requests = {0};
    RBL_FOR_EACH_SAMPLE (sample, rbl_scope_timeline(context->profile, &context->scope)) {
        if (search->places.items[sample->stack] && search->weights.items[sample->stack] &&
            rbl_scope_has(context->profile, &context->scope, sample->thread, sample->request))
            rbl_weight_map_add(&requests, sample->request, rbl_sample_weight(sample, context->profile->mode));
    }
    int64_t first = 0;
    int64_t second = 0;
    for (size_t i = 0; i < requests.sums.len; i++) {
        second = rbl_max(second, rbl_min(first, requests.sums.items[i].weight));
        first = rbl_max(first, requests.sums.items[i].weight);
    }
    context->failed |= requests.failed;
    rbl_weight_map_take_max(&requests);
    return first + second;
}

/* A framework logs a line or two for each request, which is a large share of a trivial one. */
static bool is_much_logging(rbl_rule_context *context, const rbl_spot_search *search, int64_t time) {
    int64_t requests = 0;
    if (!rbl_is_at_least(time, context->times.work, LOGGING_SHARE) || time / context->tick < LOGGING_SAMPLES)
        return false;
    for (uint32_t i = 0; context->scope.kind == RBL_SCOPE_REQUESTS && i < context->profile->requests.len; i++)
        requests += rbl_scope_has(context->profile, &context->scope, context->profile->requests.items[i].thread, i + 1);
    if (requests < SEVERAL_REQUESTS) return time / rbl_max(requests, 1) >= LEAST_LOGGING;
    return (time - in_heaviest_requests(context, search)) / (requests - 2) >= LEAST_LOGGING;
}

static bool report_logger(rbl_rule_context *context) {
    unsigned categories = 1U << RBL_TIME_CATEGORY_CPU | 1U << RBL_TIME_CATEGORY_GC | 1U << RBL_TIME_CATEGORY_IO |
                          1U << RBL_TIME_CATEGORY_MUTEX;
    if (!rbl_rule_weigh(context, &context->scratch, context->subject, categories)) return false;
    mark_logging(context, &context->scratch);
    rbl_spot spot = rbl_spot_of(&context->scratch);
    if (!is_much_logging(context, &context->scratch, spot.weight)) return false;
    mark_logging(context, &context->cpu);
    rbl_spot_remove(&context->cpu);
    begin(context, RBL_FINDING_LOGGING, spot.weight, spot.weight);
    rbl_out_puts(context->page.out, "Logging takes ");
    rbl_finding_cost(context, spot.weight);
    rbl_out_printf(context->page.out, "; %s of that comes from ",
                   rbl_format_percent(spot.line_weight, spot.weight).text);
    rbl_finding_place(context, spot.frame);
    rbl_finding_end(context, &spot, "Log less there, or raise the logger's level.");
    return true;
}

/* A message is built before the logger is called, so only the source line shows that the work is for logging. */
static void report_log_message(rbl_rule_context *context) {
    rbl_spot_mark_all(&context->cpu);
    rbl_stack_id at = rbl_spot_of(&context->cpu).stack;
    for (int i = 0; at && !rbl_builds_log_message(rbl_rule_source_line(context, frame_of(context, at))); i++)
        at = i < MESSAGE_CALLERS ? rbl_ruby_caller(&context->methods, at) : 0;
    if (!at) return;
    rbl_spot_mark_method(&context->cpu, rbl_method_at(&context->methods, at));
    rbl_spot_keep_line(&context->cpu, frame_of(context, at));
    rbl_spot spot = rbl_spot_of(&context->cpu);
    if (!is_much_logging(context, &context->cpu, spot.weight)) return;
    rbl_spot_remove(&context->cpu);
    begin(context, RBL_FINDING_LOGGING, spot.weight, spot.weight);
    rbl_finding_place(context, spot.frame);
    rbl_out_puts(context->page.out, " takes ");
    rbl_finding_cost(context, spot.weight);
    rbl_out_puts(context->page.out, ", to build a log message, which it does whatever the logger's level");
    rbl_finding_end(context, &spot, "Pass the message in a block, which runs only if it is logged.");
}

void rbl_rule_logging(rbl_rule_context *context) {
    if (rbl_rule_measures_time(context) && !report_logger(context)) report_log_message(context);
}
