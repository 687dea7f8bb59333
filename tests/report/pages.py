"""Read a report as its reader does."""

from html.parser import HTMLParser

from cellsieve.reporting import report


class Page(HTMLParser):
    """A report's tags, words, table rows and code."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.rows, self.codes, self._into = [], "", [], [], None
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th", "pre"):
            self._into = self.codes if tag == "pre" else self.rows[-1]
            self._into.append("")

    def handle_endtag(self, tag):
        if tag in ("td", "th", "pre"):
            self._into = None

    def handle_data(self, data):
        self.text += data
        if self._into is not None:
            self._into[-1] += data

    def values(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]


def reported(data, folder, **options):
    report(data, folder / "report.html", umap=False, overwrite=True, **options)
    return Page(folder / "report.html")
