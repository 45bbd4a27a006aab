#include "report/suite_report.h"

#include "analysis/totals.h"

enum { EXAMPLE_ROWS = 5, FACTORY_ROWS = 5, SETUP_ROWS = 3, WAIT_ROWS = 5, MAX_NAME = 200, MAX_PART = 40 };

/* By default a hook or a `let` needs 1/ROW_PARTS of the suite's time. */
enum { ROW_PARTS = 100 };

/* A factory is a cascade if each call runs this many others. */
enum { CASCADE_CALLS = 2 };

void rbl_page_example(const rbl_page *page, const rbl_example *example, size_t limit) {
    rbl_page_text(page, example->name, limit);
    rbl_out_puts(page->out, " (");
    rbl_page_text(page, example->location, MAX_NAME);
    rbl_out_char(page->out, ')');
}

static void put_mean(const rbl_page *page, int64_t count, int64_t calls) {
    int64_t tenths = rbl_ratio(count, calls, 10);
    rbl_out_puts(page->out, tenths ? rbl_format_count(tenths / 10).text : "<1");
    if (tenths % 10) rbl_out_printf(page->out, ".%d", (int)(tenths % 10));
}

bool rbl_page_cascade(const rbl_page *page, const rbl_factory *factory, const char *before) {
    if (factory->direct == 0 || factory->cascade / factory->direct < CASCADE_CALLS) return false;
    int64_t rest = factory->cascade;
    rbl_out_printf(page->out, "%seach call makes ", before);
    put_mean(page, factory->cascade, factory->direct);
    for (size_t i = 0; i < RBL_CASCADE_PARTS && factory->parts[i].count; rest -= factory->parts[i++].count) {
        rbl_out_puts(page->out, i ? ", " : " more (");
        put_mean(page, factory->parts[i].count, factory->direct);
        rbl_out_char(page->out, ' ');
        rbl_page_text(page, factory->parts[i].name, MAX_PART);
    }
    rbl_out_puts(page->out, rest ? ", ...)" : ")");
    return true;
}

void rbl_page_wait(const rbl_page *page, const rbl_wait_site *site) {
    rbl_page_name(page, site->name);
    if (site->calls)
        rbl_out_printf(page->out, " (%s call%s)", rbl_format_count(site->calls).text, rbl_plural(site->calls));
    if (!site->calls && site->kind == RBL_WAIT_SITE_NETWORK) rbl_out_puts(page->out, " (network)");
}

static void begin_table(const rbl_page *page, const char *title, const char *columns) {
    rbl_page_begin_heading(page);
    rbl_out_puts(page->out, title);
    rbl_page_end_heading(page, columns);
}

void rbl_page_waits(const rbl_page *page, const rbl_wait_sites *waits, const char *title, size_t limit, int64_t least) {
    for (size_t i = 0, shown = 0; i < waits->sites.len && shown < limit; i++) {
        const rbl_wait_site *site = &waits->sites.items[i];
        if (site->time < least && !site->calls) continue;
        if (shown++ == 0) begin_table(page, title, "     time  call, and its line");
        rbl_out_printf(page->out, "%9s  ", rbl_format_time(site->time).text);
        rbl_page_wait(page, site);
        rbl_out_puts(page->out, "  ");
        rbl_page_file_line(page, site->line);
        rbl_out_char(page->out, '\n');
    }
}

static void put_examples(const rbl_page *page, const rbl_suite *suite, size_t limit) {
    if (suite->slowest_len) begin_table(page, "Slowest examples", "     time  mostly     example");
    for (size_t i = 0; i < suite->slowest_len && i < limit; i++) {
        const rbl_example *example = &suite->slowest[i];
        rbl_phase phase = rbl_chief_phase(example->phases);
        rbl_out_printf(page->out, "%9s  %-9s  ", rbl_format_time(example->span.length).text,
                       !example->phases[phase]       ? "-"
                       : phase == RBL_PHASE_EXAMPLES ? "itself"
                                                     : rbl_phase_name(phase));
        rbl_page_example(page, example, MAX_NAME);
        rbl_out_char(page->out, '\n');
    }
    rbl_page_more(page, (size_t)suite->count, (size_t)rbl_min((int64_t)limit, RBL_SLOW_EXAMPLES),
                  "--by example, group or file lists them");
}

static void put_factories(const rbl_page *page, const rbl_suite *suite, size_t limit) {
    if (suite->factories.len)
        begin_table(page, "Factories", "     time    count   direct  factory, with those that it calls");
    for (size_t i = 0; i < suite->factories.len && i < limit; i++) {
        const rbl_factory *factory = &suite->factories.items[i];
        rbl_out_printf(page->out, "%9s %8s %8s  ", rbl_format_time(factory->time).text,
                       rbl_format_count(factory->count).text, rbl_format_count(factory->direct).text);
        rbl_page_text(page, factory->name, MAX_NAME);
        rbl_page_cascade(page, factory, "  a cascade: ");
        rbl_out_char(page->out, '\n');
    }
    rbl_page_more(page, suite->factories.len, limit, "--by factory lists them");
}

static void put_phases(const rbl_page *page, const rbl_suite *suite, size_t limit, int64_t least) {
    rbl_mode mode = rbl_weight_mode(page->profile);
    if (suite->total)
        begin_table(page, "The suite", "            total  phase; and each slow hook and let, with its factories");
    for (rbl_phase turn = 1; suite->total && turn <= RBL_PHASES; turn++) {
        rbl_phase phase = turn % RBL_PHASES;
        rbl_out_printf(page->out, "  %6s %8s  %s", rbl_format_percent(suite->phases[phase], suite->total).text,
                       rbl_format_weight(mode, suite->phases[phase]).text, rbl_phase_name(phase));
        rbl_page_style(page, RBL_STYLE_FAINT);
        for (size_t i = 0, shown = 0; i < suite->setups.len && shown < limit; i++) {
            const rbl_setup *setup = &suite->setups.items[i];
            const rbl_function *function = rbl_function_at(&page->profile->tables, setup->function);
            if (setup->phase != phase || setup->total < least) continue;
            rbl_out_printf(page->out, "%s %s ", shown++ ? "," : " ", rbl_format_weight(mode, setup->total).text);
            rbl_page_text(page, rbl_short_path(page->profile, function->file), MAX_NAME);
            rbl_out_printf(page->out, ":%d", (int)function->line);
        }
        rbl_page_style(page, RBL_STYLE_PLAIN);
        rbl_out_char(page->out, '\n');
    }
}

void rbl_page_suite(const rbl_page *page, const rbl_suite *suite, size_t limit) {
    put_examples(page, suite, limit ? limit : EXAMPLE_ROWS);
    put_factories(page, suite, limit ? limit : FACTORY_ROWS);
    rbl_page_waits(page, &suite->waits, "Sleeps and network calls in the suite", limit ? limit : WAIT_ROWS, 1);
    put_phases(page, suite, limit ? limit : SETUP_ROWS, limit ? 1 : suite->total / ROW_PARTS);
}

void rbl_json_waits(rbl_json *to, const rbl_wait_sites *waits) {
    rbl_json_begin(rbl_json_key(to, "waits"), '[');
    for (size_t i = 0; i < waits->sites.len; i++) {
        const rbl_wait_site *site = &waits->sites.items[i];
        rbl_json_begin_row(to);
        rbl_json_word(rbl_json_key(to, "kind"), rbl_wait_site_kind_name(site->kind));
        rbl_json_string(rbl_json_key(to, "name"), site->name);
        rbl_json_seconds(rbl_json_key(to, "seconds"), site->time);
        rbl_json_int_or_null(rbl_json_key(to, "count"), site->calls);
        rbl_json_frame(to, site->line);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}

static void put_json_phases(rbl_json *to, const int64_t *phases) {
    rbl_json_begin(rbl_json_key(to, "phases"), '{');
    for (rbl_phase phase = 0; phase < RBL_PHASES; phase++)
        rbl_json_weight(rbl_json_key(to, rbl_phase_name(phase)), phases[phase]);
    rbl_json_end(to, '}');
}

static void put_json_factory(rbl_json *to, const rbl_factory *factory) {
    rbl_json_begin_row(to);
    rbl_json_text(rbl_json_key(to, "name"), factory->name);
    rbl_json_int(rbl_json_key(to, "count"), factory->count);
    rbl_json_seconds(rbl_json_key(to, "seconds"), factory->time);
    rbl_json_int(rbl_json_key(to, "direct"), factory->direct);
    rbl_json_seconds(rbl_json_key(to, "direct_seconds"), factory->direct_time);
    rbl_json_int(rbl_json_key(to, "cascade"), factory->cascade);
    rbl_json_begin(rbl_json_key(to, "makes"), '[');
    for (size_t i = 0; i < RBL_CASCADE_PARTS && factory->parts[i].count; i++) {
        rbl_json_begin(rbl_json_separate(to), '{');
        rbl_json_text(rbl_json_key(to, "name"), factory->parts[i].name);
        rbl_json_int(rbl_json_key(to, "count"), factory->parts[i].count);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
    rbl_json_frame(to, factory->line);
    rbl_json_end(to, '}');
}

void rbl_json_suite(rbl_json *to, const rbl_suite *suite) {
    rbl_json_begin(rbl_json_top_key(to, "tests"), '{');
    rbl_json_int(rbl_json_key(to, "count"), suite->count);
    rbl_json_weight(rbl_json_key(to, "total"), suite->total);
    put_json_phases(to, suite->phases);
    rbl_json_begin(rbl_json_key(to, "slowest"), '[');
    for (size_t i = 0; i < suite->slowest_len; i++) {
        rbl_json_begin_row(to);
        rbl_json_text(rbl_json_key(to, "name"), suite->slowest[i].name);
        rbl_json_text(rbl_json_key(to, "location"), suite->slowest[i].location);
        rbl_json_seconds(rbl_json_key(to, "seconds"), suite->slowest[i].span.length);
        put_json_phases(to, suite->slowest[i].phases);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
    rbl_json_begin(rbl_json_key(to, "factories"), '[');
    for (size_t i = 0; i < suite->factories.len; i++) put_json_factory(to, &suite->factories.items[i]);
    rbl_json_end(to, ']');
    rbl_json_begin(rbl_json_key(to, "setup"), '[');
    for (size_t i = 0; i < suite->setups.len; i++) {
        rbl_json_begin_row(to);
        rbl_json_word(rbl_json_key(to, "phase"), rbl_phase_name(suite->setups.items[i].phase));
        rbl_json_weight(rbl_json_key(to, "total"), suite->setups.items[i].total);
        rbl_function_id function = suite->setups.items[i].function;
        rbl_json_place(to, function, rbl_function_at(&to->profile->tables, function)->line);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
    rbl_json_waits(to, &suite->waits);
    rbl_json_end(to, '}');
}
