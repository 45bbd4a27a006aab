#include "analysis/wait_sites.h"

#include "base/binary_search.h"
#include "base/stable_sort.h"
#include "base/text.h"

/* How many frames from the leaf a socket's method is looked for. */
enum { NETWORK_FRAMES = 12 };

static const char *const SLEEPS[] = {"Kernel#sleep", "Kernel.sleep"};
static const char *const NETWORK_CLASSES[] = {"Socket", "TCPSocket",    "UDPSocket", "IPSocket",    "BasicSocket",
                                              "Net::",  "OpenSSL::SSL", "Addrinfo",  "HTTP::",      "Resolv",
                                              "Excon",  "Ethon",        "Curl::",    "HTTPClient#", "HTTPX::"};

const char *rbl_wait_site_kind_name(rbl_wait_site_kind kind) {
    static const char *const NAMES[] = {"sleep", "network", "other"};
    return NAMES[kind];
}

rbl_string_id rbl_wait_site_method(const rbl_wait_sites *waits, rbl_stack_id stack) {
    const rbl_tables *tables = &waits->profile->tables;
    rbl_frame_id method = waits->app_frames->stacks.items[stack].method;
    return method ? rbl_function_at(tables, rbl_frame_at(tables, method)->function)->name : 0;
}

rbl_wait_site_kind rbl_wait_site_kind_of(const rbl_wait_sites *waits, rbl_stack_id stack) {
    const rbl_tables *tables = &waits->profile->tables;
    rbl_text method = rbl_string_at(tables, rbl_wait_site_method(waits, stack));
    if (rbl_text_index(method, SLEEPS, RBL_COUNT(SLEEPS)) < RBL_COUNT(SLEEPS)) return RBL_WAIT_SITE_SLEEP;
    for (int i = 0; stack && i < NETWORK_FRAMES; i++, stack = rbl_stack_at(tables, stack)->parent) {
        rbl_function_id function = rbl_stack_function(tables, stack);
        rbl_text name = rbl_name_of(tables, function);
        if (waits->app_frames->origins.items[function].kind == RBL_CODE_ORIGIN_APP || rbl_is_require(name)) break;
        for (size_t at = 0; at < RBL_COUNT(NETWORK_CLASSES); at++) {
            if (rbl_text_starts(name, NETWORK_CLASSES[at])) return RBL_WAIT_SITE_NETWORK;
        }
    }
    return RBL_WAIT_SITE_OTHER;
}

static rbl_wait_site *site_at(rbl_wait_sites *waits, rbl_wait_site_kind kind, rbl_frame_id line) {
    rbl_wait_site first = {.kind = kind, .line = line};
    rbl_wait_site *site = RBL_VEC_FIND_OR_ADD(&waits->sites, &waits->index, rbl_pair(kind, line), first);
    waits->failed |= !site;
    return site;
}

void rbl_wait_sites_add_sample(rbl_wait_sites *waits, const rbl_sample *sample, rbl_frame_id line) {
    if (!line || sample->state != RBL_STATE_IDLE || waits->profile->mode != RBL_MODE_WALL) return;
    rbl_stack_id stack = rbl_whole_stack(sample);
    rbl_wait_site *site = site_at(waits, rbl_wait_site_kind_of(waits, stack), line);
    if (!site) return;
    site->time += sample->length;
    if (!site->calls && sample->length > site->longest) site->name = rbl_wait_site_method(waits, stack);
    site->longest = rbl_max(site->longest, sample->length);
}

void rbl_wait_sites_add_span(rbl_wait_sites *waits, const rbl_event *span, rbl_frame_id line) {
    if (!line || !rbl_text_starts(rbl_string_at(&waits->profile->tables, span->name), "http: ")) return;
    rbl_wait_site *site = site_at(waits, RBL_WAIT_SITE_NETWORK, line);
    if (!site) return;
    if (!site->calls++) site->name = span->name;
    site->span_time += rbl_min(span->length, RBL_MAX_SUM - site->span_time);
}

static int compare_sites(const void *left, const void *right) {
    const rbl_wait_site *a = left;
    const rbl_wait_site *b = right;
    return a->time != b->time ? rbl_compare_signed(b->time, a->time)
                              : rbl_compare(rbl_pair(a->kind, a->line), rbl_pair(b->kind, b->line));
}

void rbl_wait_sites_finish(rbl_wait_sites *waits) {
    rbl_wait_site *sites = waits->sites.items;
    for (size_t i = 0; i < waits->sites.len; i++) sites[i].time = rbl_max(sites[i].time, sites[i].span_time);
    rbl_stable_sort(sites, waits->sites.len, sizeof *sites, compare_sites);
}

void rbl_wait_sites_free(rbl_wait_sites *waits) {
    RBL_VEC_FREE(&waits->sites);
    rbl_map_free(&waits->index);
}
