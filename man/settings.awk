# awk -f settings.awk settings.def tern.7.in: writes the page, with the table's rows in place of @SETTINGS@.
# A comment that stands alone before a row begins a subsection.

function roff(text) {
    gsub(/\\"/, "\"", text)
    gsub(/\\/, "\\e", text)
    return "\\&" text
}

# Takes the next string off the row, joining adjacent literals.
function take_string(    text) {
    sub(/^[^"]*/, "", row)
    while (match(row, /^ *"([^"\\]|\\.)*"/)) {
        text = text substr(row, index(row, "\"") + 1, RLENGTH - index(row, "\"") - 1)
        row = substr(row, RLENGTH + 1)
    }
    return text
}

function accepted(type, range) {
    if (type == "Flag") return "on or off"
    if (range ~ / /) return range
    if (range ~ /\.\./) sub(/\/[a-z\/]*\|/, "|", range)
    else gsub(/\/[^|]*/, "", range)
    sub(/\.\./, " to ", range)
    gsub(/\|/, ", ", range)
    return range
}

function add_row(    head, fallback, range, live) {
    split(row, head, /[(,] */)
    fallback = take_string()
    range = accepted(head[3], take_string())
    live = row ~ /^, *live/
    if (heading != "") page = page ".SS " heading "\n"
    heading = ""
    page = page ".TP\n\\fBTERN_" toupper(head[2]) "\\fP=" roff(fallback) (live ? " (live)" : "") "\n"
    page = page roff(take_string()) "\n"
    if (range != "") page = page ".br\nValues: " roff(range) ".\n"
    row = ""
}

NR != FNR { printf "%s", $0 == "@SETTINGS@" ? page : $0 "\n"; next }
/^\/\/ / && previous == "" { heading = substr($0, 4) }
/^TERN_SETTING\(/ || row != "" { row = row $0 }
row ~ /"\)$/ { add_row() }
{ previous = $0 }
