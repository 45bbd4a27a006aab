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
cat dom.js number_format.js model.js selection.js call_tree.js flame_canvas.js thread_tracks.js timeline_panel.js \
    method_table.js source_view.js summary_panel.js viewer_main.js | text VIEWER_SCRIPT
