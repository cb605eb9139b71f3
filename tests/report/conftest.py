"""Fixtures that write a report, and parse its text and the positions of its marks."""

import math
import random
import string
from collections import namedtuple
from xml.etree import ElementTree

import pytest
from helpers import run_command, write_csv

import purelr
from purelr.report.svg_plot import BLUE

ROWS_PER_CLASS = 30
PLOT_XPATH = ".//*[@class='plot']"

Marker = namedtuple("Marker", "x y color")
Line = namedtuple("Line", "points is_dashed")
Polygon = namedtuple("Polygon", "vertices color")


@pytest.fixture
def run_report(tmp_path):
    """A function that runs a command with `--report`, and returns the parsed page."""

    def run_with_report(*arguments):
        run_command(*arguments, "--report", tmp_path / "report.html")
        return ParsedPage(tmp_path / "report.html")

    return run_with_report


@pytest.fixture
def save_report(tmp_path):
    """A function that calls `purelr.report.save`, and returns the parsed page."""

    def save_and_parse(*arguments, **keywords):
        purelr.report.save(tmp_path / "report.html", *arguments, **keywords)
        return ParsedPage(tmp_path / "report.html")

    return save_and_parse


@pytest.fixture
def write_blobs(tmp_path):
    """A function that writes a CSV of overlapping Gaussian blobs, labeled a, b, c and so on."""

    def write_blobs_csv(class_count, feature_count):
        rng = random.Random(class_count)
        centers = [[rng.gauss(0, 1) for _ in range(feature_count)] for _ in range(class_count)]
        rows = []
        for label, center in zip(string.ascii_lowercase, centers):
            for _ in range(ROWS_PER_CLASS):
                features = [rng.gauss(mean, 1) for mean in center]
                rows.append([*features, label])
        feature_names = ["u", "v", "w", "x"][:feature_count]
        return write_csv(tmp_path / "blobs.csv", [*feature_names, "y"], rows)

    return write_blobs_csv


class ParsedPage:
    """A report. It is parsed as XML, so that an unclosed element or an unescaped < fails."""

    def __init__(self, path):
        self.html = path.read_text(encoding="utf-8")
        _, _, body_html = self.html.partition("</style>")
        body_xml = body_html.replace("<br>", "\n").replace("\x1b", "")  # XML allows neither.
        self.body = ElementTree.fromstring("<html>" + body_xml)
        self.title = self.body.findtext("header/h1")
        self.header = " ".join(self.body.find("header").itertext())
        self.key_metrics = {name.text: value.text for name, value, _ in self.body.find("header/dl")}
        self.figures = {
            figure.findtext("figcaption/h3"): figure for figure in self.body.find("main")
        }
        for element in self.body.findall(PLOT_XPATH):
            ParsedPlot(element)  # This checks that every mark is inside the frame.

    def get_caption(self, title):
        """Return the caption of the figure `title`."""
        return self.figures[title].findtext("figcaption/p")

    def get_plots(self, title):
        """Return the plots in the figure `title`."""
        return [ParsedPlot(element) for element in self.figures[title].findall(PLOT_XPATH)]


class ParsedPlot:
    """The marks and ticks of a plot. Positions are in percent, from the left and from the top."""

    def __init__(self, element):
        self.row_names = [span.text for span in element.iter("span")]
        self.markers = [
            Marker(parse_percent(dot.get("cx")), parse_percent(dot.get("cy")), dot.get("fill"))
            for dot in element.iter("circle")
        ]
        self.lines = [
            Line(parse_points(line), is_dashed=bool(line.get("stroke-dasharray")))
            for line in element.iter("polyline")
            if line.get("stroke") == BLUE  # The others are grid and reference lines.
        ]
        polygons = list(element.iter("polygon"))
        self.polygons = [Polygon(parse_points(shape), shape.get("fill")) for shape in polygons]
        self.opacities = [float(shape.get("fill-opacity")) for shape in polygons]

        # Each of these is keyed by position.
        self.x_ticks = {}
        self.y_ticks = {}
        self.annotations = {}
        for text in element.iter("text"):
            if text.get("fill"):
                position = (parse_percent(text.get("x")), parse_percent(text.get("y")))
                self.annotations[position] = text.text
            elif text.get("text-anchor") == "end":
                self.y_ticks[parse_percent(text.get("y"))] = text.text
            else:
                self.x_ticks[parse_percent(text.get("x"))] = text.text

    def read_x(self, position):
        """Return the value at `position` on a linear x axis."""
        return interpolate_ticks(self.x_ticks, position, parse_label=float)

    def read_y(self, position):
        """Return the value at `position` on a linear y axis."""
        return interpolate_ticks(self.y_ticks, position, parse_label=float)

    def read_log_x(self, position):
        """Return the value at `position` on a logarithmic x axis."""
        log_value = interpolate_ticks(
            self.x_ticks, position, parse_label=lambda label: math.log(float(label))
        )
        return math.exp(log_value)


def parse_percent(text):
    """Return the position in `text`, which must be inside the frame."""
    percent = float(text.rstrip("%"))
    assert 0 <= percent <= 100
    return percent


def parse_points(shape):
    """Return the positions of the points of the polyline or polygon `shape`."""
    pairs = [pair.split(",") for pair in shape.get("points").split()]
    return [(parse_percent(x), parse_percent(y)) for x, y in pairs]


def interpolate_ticks(ticks, position, parse_label):
    """Return the value at `position`, interpolated between the first and the last of `ticks`."""
    (first_position, first_label), *_, (last_position, last_label) = ticks.items()
    first_value = parse_label(first_label)
    last_value = parse_label(last_label)
    fraction = (position - first_position) / (last_position - first_position)
    return first_value + fraction * (last_value - first_value)
