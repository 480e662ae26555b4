// The boxes, loaded a piece at a time, so that an hour opens as quickly as a minute.
"use strict";

const UNMATCHED = -1;
const IGNORED = -2;
const ROW = 7; // frame, ID, x1, y1, x2, y2, verdict
const KEPT_PIECES = 12;

const pieces = new Map(); // index -> promise of layers; the latest used comes last
const awaitedPieces = new Map();

/** Each piece's script calls this. */
function receiveBoxes({ index, layers }) {
  awaitedPieces.get(index)?.(layers);
  awaitedPieces.delete(index);
}

function loadPiece(index) {
  const piece =
    pieces.get(index) ??
    new Promise((resolve) => {
      awaitedPieces.set(index, resolve);
      loadScript(`boxes-${index}.js`).then((isRead) => {
        if (isRead) return;
        showNotice(`Some boxes are missing: ${FILES}boxes-${index}.js cannot be read.`);
        resolve([]);
      });
    });
  pieces.delete(index);
  pieces.set(index, piece);
  if (pieces.size > KEPT_PIECES) pieces.delete(pieces.keys().next().value);
  return piece;
}

const pieceOf = (frame) => report.pieces.findLastIndex((start) => start <= frame);

function loadAhead(frame) {
  loadPiece(pieceOf(frame + 2 * report.fps));
}

/** For each result, its `tracks` as edited, with the file's ID as `source`, and the `truth`. */
async function boxesAt(frame) {
  const layers = await loadPiece(pieceOf(frame));
  return report.results.map((_, result) => ({
    tracks: rowsAt(frame, layers[2 * result])
      .map((row) => ({ ...row, source: row.id, id: currentId(result, row.id, frame) }))
      .filter(({ id }) => id !== null),
    truth: rowsAt(frame, layers[2 * result + 1]),
  }));
}

function rowsAt(frame, numbers = []) {
  const rows = [];
  for (let at = 0; at < numbers.length && numbers[at] <= frame; at += ROW) {
    if (numbers[at] === frame) {
      rows.push({
        id: numbers[at + 1],
        box: numbers.slice(at + 2, at + 6),
        verdict: numbers[at + 6],
      });
    }
  }
  return rows;
}
