// The page over many files: a section for each source, with links to the pages of its recordings.
"use strict";

function sourceSection({ name, files, seconds, from, pages, totals }) {
  const length =
    seconds < 3600 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
  const links = pages.map(([text, href]) => make("a", { href }, text));
  const more =
    pages.length > 0 && pages.length < files && muted(`of ${numeral(files)}; for another file, run report on it alone`);
  return make(
    "section",
    { className: "source" },
    make(
      "div",
      { className: "row" },
      make("h2", {}, name),
      muted(counted(files, "file"), `${length} observed`, from),
    ),
    pages.length > 0 &&
      make("p", { className: "row" }, muted("Watch, draw or mend:"), ...links, more),
    totals
      ? totalsSection(totals, "h3")
      : make(
          "p",
          {},
          "Nothing is counted yet. Open a recording, draw lines or zones, and save the site file.",
        ),
  );
}

byId("title").textContent = overview.name;
document.title = `${overview.name} · Counting report`;
overview.notes.forEach(showNotice);
byId("sources").append(...overview.sources.map(sourceSection));
