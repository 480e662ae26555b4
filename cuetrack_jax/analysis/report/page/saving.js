// The mended file: the tracks' own text, in which only the edited rows' IDs and classes change.
// `report.source.pattern` finds a row and those cells; see source.py.
"use strict";

const { source } = report;
let heldText = null;

/** The script source.js calls this. */
function receiveSource(text) {
  heldText = text;
}

/** Throws if the edits cannot be saved. `file` is the user's own, if the report has no copy. */
async function saveMended(file) {
  if (file) {
    const bytes = new Uint8Array(await file.arrayBuffer());
    if (crc32(bytes) !== source.checksum) {
      throw new Error(`${file.name} is not the ${source.name} that this report was made from.`);
    }
    heldText = new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
  } else if (heldText === null && !(await loadScript("source.js"))) {
    throw new Error(`${FILES}source.js cannot be read.`);
  }
  const name = source.name.replace(/(\.[^.]*)?$/, "-mended$1");
  download(name, mendedText(heldText));
  return name;
}

function mendedText(text) {
  const classes = classCells();
  const parts = [];
  const taken = new Set();
  let done = 0;
  const replace = ([start, end], replacement) => {
    parts.push(text.slice(done, start), replacement);
    done = end;
  };
  for (const { groups, indices } of text.matchAll(new RegExp(source.pattern, "gd"))) {
    const [old, frame] = [Number(groups.id), Number(groups.frame) + source.shift];
    const { id, class: name } = edits.pieceAt(old, frame) ?? { id: old };
    if (id === null) {
      replace(indices[0], "");
      continue;
    }
    // Rows that the report leaves out, such as those of other classes, may be in an edit's way.
    if (edits.pieces.has(id) && taken.size === taken.add(`${frame} ${id}`).size) {
      throw new Error(`Track ${id} already has a box in frame ${frame} that is not shown here.`);
    }
    const cells = Object.entries({ ...classes.get(name), ...(id !== old && { id }) });
    cells.sort(([a], [b]) => indices.groups[a][0] - indices.groups[b][0]);
    for (const [group, cell] of cells) replace(indices.groups[group], cell);
  }
  return parts.join("") + text.slice(done);
}

/** By a class's name: the text of each of its cells. A new class gets the next free number. */
function classCells() {
  const classes = new Map(source.classes);
  const hasNames = Object.values(source.classCells).includes("name");
  for (const { name } of edits.list.filter(({ kind }) => kind === "class")) {
    if (classes.has(name)) continue;
    const numbers = [...classes.values()].map(({ label }) => Number(label?.replaceAll('"', "")));
    const number = hasNames ? Math.max(-1, ...numbers.filter(Number.isFinite)) + 1 : name;
    const cell = ([group, kind]) => [group, kind === "number" ? number : nameCell(name)];
    classes.set(name, Object.fromEntries(Object.entries(source.classCells).map(cell)));
  }
  return classes;
}

/** In CSV, an apostrophe keeps a spreadsheet from running a name as a formula. */
function nameCell(name) {
  if (source.style !== "csv") return source.style === "json" ? JSON.stringify(name) : name;
  const text = /^'*[\s=+\-@]/.test(name) ? `'${name}` : name;
  return /[,;\t|"#]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Why the file cannot hold this class, or "" if it can. */
function classFault(name) {
  if (source.classes.some(([known]) => known === name)) return "";
  if (!Object.values(source.classCells).includes("name")) {
    const fault = "This file holds no names, so a new class must be a number.";
    return /^(0|[1-9]\d{0,4})$/.test(name) ? "" : fault;
  }
  if (source.style === "word" && !/^[A-Za-z][^\s"#]*$/.test(name)) {
    return "In this file a class is one word.";
  }
  return name ? "" : "Type the class first.";
}

function crc32(bytes) {
  const steps = Int32Array.from({ length: 256 }, (_, step) => {
    for (let bit = 0; bit < 8; bit++) step = (step >>> 1) ^ (step & 1 ? 0xedb88320 : 0);
    return step;
  });
  return ~bytes.reduce((crc, byte) => (crc >>> 8) ^ steps[(crc ^ byte) & 255], -1) >>> 0;
}
