"""An SVG with a panel of bars for each figure that has peers."""

from html import escape

from tests.benchmarks.contenders import OURS
from tests.benchmarks.report import amount

# Middle tones on no background. A media query would follow the system's theme, not the page's.
TEXT, OUR_COLOR, PEER_COLOR = "#737c87", "#2f7fe8", "#8b949e"

COLUMNS = 2
PANEL_WIDTH, NAME_WIDTH, LONGEST_BAR = 430, 104, 200
HEAD_HEIGHT, ROW_HEIGHT, BAR_HEIGHT, GAP, MARGIN = 44, 22, 14, 22, 10


def chart(results):
    panels = [
        (result.title, comparison)
        for result in results
        for comparison in result.comparisons
        if comparison.peers and comparison.figure.charted
    ]
    if not panels:
        return None
    parts, top = [], MARGIN
    for first in range(0, len(panels), COLUMNS):
        row = panels[first : first + COLUMNS]
        for column, panel in enumerate(row):
            left = MARGIN + column * PANEL_WIDTH
            parts += [f'<g transform="translate({left} {top})">', *_panel(*panel), "</g>"]
        top += HEAD_HEIGHT + ROW_HEIGHT * max(len(each.samples) for _, each in row) + GAP
    width, height = 2 * MARGIN + PANEL_WIDTH * min(COLUMNS, len(panels)), top - GAP + MARGIN
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" fill="{TEXT}" font-size="13" '
        'font-family="system-ui, Helvetica, Arial, sans-serif">'
    )
    title = f"<title>Median figures of {OURS.name} and its peers</title>"
    return "\n".join([opening, title, *parts, "</svg>", ""])


def _panel(title, comparison):
    figure = comparison.figure
    better = "higher" if figure.higher_is_better else "lower"
    yield f'<text y="14" font-size="14" font-weight="bold">{escape(title)}</text>'
    label = figure.label.replace("`", "")
    yield f'<text y="33">{escape(label)}, {better} is better</text>'
    largest = max(map(comparison.median, comparison.samples)) or 1
    for row, contender in enumerate(comparison.samples):
        median, top = comparison.median(contender), HEAD_HEIGHT + row * ROW_HEIGHT
        length, baseline = max(1, round(LONGEST_BAR * median / largest)), top + BAR_HEIGHT - 2
        if contender == OURS:
            bar, text = f'fill="{OUR_COLOR}"', f' fill="{OUR_COLOR}" font-weight="bold"'
        else:
            bar, text = f'fill="{PEER_COLOR}" fill-opacity="0.6"', ""
        value = escape(amount(median, figure.unit))
        name = contender.name.partition(" with ")[0]  # there is no room to name a driver
        yield f'<text y="{baseline}"{text}>{escape(name)}</text>'
        yield (
            f'<rect x="{NAME_WIDTH}" y="{top}" width="{length}" height="{BAR_HEIGHT}" '
            f'rx="2" {bar}/>'
        )
        yield f'<text x="{NAME_WIDTH + length + 6}" y="{baseline}"{text}>{value}</text>'
