"""Draws the throughput scenario as SVG bars: medians, with a line from the least sample to the greatest."""

from measure.results import Figures, number
from measure.throughput import ROWS

SYSTEMS = {"stoplog": "Stoplog", "bare": "Bare loop", "spark": "Spark", "flink": "Flink", "connect": "Kafka Connect"}
PANELS = {
    "rows_per_cpu_second": "Rows per CPU-second (more is better)",
    "peak_mib": "Peak memory, MiB (less is better)",
}
OURS, OTHERS, INK = "#0f766e", "#a8b1bd", "#1f2937"
LABELS_WIDTH, PANEL_WIDTH, BAR_WIDTH_MAX = 170, 350, 270
ROW_HEIGHT, BAR_HEIGHT, GROUP_GAP, TOP = 22, 16, 14, 44


def _text(x: float, y: float, words: str, bold: bool = False) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" font-weight="{"bold" if bold else "normal"}">{words}</text>'


def draw(figures: Figures) -> str:
    shapes, tops, y = [], {}, TOP
    for dataset in ROWS:
        measured = [system for system in SYSTEMS if f"throughput/{dataset}/{system}/rows" in figures]
        if measured:
            shapes.append(_text(12, y + 12, dataset, bold=True))
            for system in measured:
                shapes.append(_text(68, y + 12, SYSTEMS[system]))
                tops[f"throughput/{dataset}/{system}"] = y
                y += ROW_HEIGHT
            y += GROUP_GAP
    for index, (measure, title) in enumerate(PANELS.items()):
        left = LABELS_WIDTH + index * PANEL_WIDTH
        shapes.append(_text(left, TOP - 16, title, bold=True))
        greatest = max((max(figures[f"{group}/{measure}"].samples) for group in tops), default=1)
        for group, top in tops.items():
            figure, colour = figures[f"{group}/{measure}"], OURS if group.endswith("stoplog") else OTHERS
            low, median, high = (
                BAR_WIDTH_MAX * value / greatest for value in (min(figure.samples), figure.median, max(figure.samples))
            )
            shapes += [
                f'<rect x="{left}" y="{top}" width="{median:.1f}" height="{BAR_HEIGHT}" fill="{colour}"/>',
                f'<path d="M{left + low:.1f} {top + BAR_HEIGHT // 2}H{left + high:.1f}" stroke="{INK}"/>',
                _text(left + high + 6, top + 12, number(figure.median)),
            ]
    size = f'width="{LABELS_WIDTH + len(PANELS) * PANEL_WIDTH}" height="{y}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="{INK}">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
