#!/bin/sh
# Prints the viewer as a C header. A page that is one file cannot import, so the modules are joined, each after those
# that it needs, without their `import` lines and the word `export`. So their top-level names must all differ.
set -eu
cd "$(dirname "$0")"

text() {
    echo "static const char $1[] ="
    sed -e '/^import .*;$/d' -e 's/^export //' -e 's/^ *//' -e '/^$/d' -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/'
    echo ";"
}

text VIEWER_STYLE < style.css
text VIEWER_BODY < body.html
text DIFF_BODY < diff_body.html
cat dom.js number_format.js model.js stack_sums.js address.js gem_folding.js call_tree.js flame_canvas.js |
    text COMMON_SCRIPT
cat selection.js groups.js gvl_holders.js object_totals.js method_colours.js method_search.js data_table.js \
    filter_bar.js findings_panel.js flame_panel.js method_table.js source_view.js summary_panel.js waterfall.js \
    request_panel.js attributions.js require_tree.js boot_costs.js boot_panel.js suite_costs.js suite_panel.js \
    peak_totals.js memory_timeline.js memory_panel.js \
    thread_tracks.js time_axis.js lane_list.js timeline_panel.js key_bindings.js viewer_main.js | text VIEWER_SCRIPT
text DIFF_SCRIPT < diff_main.js
