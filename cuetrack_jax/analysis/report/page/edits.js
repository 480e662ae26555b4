// The edits to the first result, and its tracks as they stand. A change is announced as "edits".
//
// Only the list of edits is stored, and it is replayed from the start after each change. An edit
// cuts the file's tracks into pieces, each a stretch of frames, and gives those another ID or class.
"use strict";

const tracksById = report.results.map(
  ({ tracks }) => new Map(tracks.map((track) => [track.id, track])),
);
const fileTracks = new Map(tracksById[0]); // as they were before any edit

const edits = {
  list: storage.read(`edits:${report.fingerprint}`) ?? [],
  // By the file's ID, for the edited tracks: { source, first, last, id, class }.
  // The ID of a deleted piece is null.
  pieces: new Map(),
  nextId: 0,

  add(edit) {
    this.change([...this.list, edit]);
  },

  undo() {
    this.change(this.list.slice(0, -1));
  },

  change(list) {
    storage.write(`edits:${report.fingerprint}`, list);
    this.replay(list);
    announce("edits");
  },

  replay(list) {
    Object.assign(this, { list, pieces: new Map(), nextId: report.source?.nextId });
    for (const edit of list) EDIT_EFFECTS[edit.kind](edit);
    const tracks = new Map(fileTracks);
    for (const source of this.pieces.keys()) tracks.delete(source);
    for (const [id, pieces] of Map.groupBy(this.allPieces(), ({ id }) => id)) {
      if (id !== null) tracks.set(id, trackOfPieces(id, pieces));
    }
    tracksById[0] = tracks;
    report.results[0].tracks = [...tracks.values()].sort((a, b) => a.first - b.first);
  },

  allPieces() {
    return [...this.pieces.values()].flat();
  },

  /** The pieces that have this ID now. A new one begins at each frame of `cuts`. */
  piecesOf(id, cuts = []) {
    if (fileTracks.has(id) && !this.pieces.has(id)) {
      const piece = ([first, last]) => ({ source: id, first, last, id });
      this.pieces.set(id, fileTracks.get(id).runs.map(piece));
    }
    const own = this.allPieces().filter((piece) => piece.id === id);
    for (const frame of cuts) {
      const piece = own.find(({ first, last }) => first < frame && frame <= last);
      if (!piece) continue;
      own.push({ ...piece, first: frame });
      this.pieces.get(piece.source).push(own.at(-1));
      piece.last = frame - 1;
    }
    return own;
  },

  /** The piece that holds a row of the file, unless no edit concerns it. */
  pieceAt(source, frame) {
    return this.pieces.get(source)?.find(({ first, last }) => first <= frame && frame <= last);
  },
};

/** What a row of a result's file is called now, or null if it was deleted. */
function currentId(result, source, frame) {
  const piece = result === 0 && edits.pieceAt(source, frame);
  return piece ? piece.id : source;
}

const piecesFrom = (id, frame) => edits.piecesOf(id, [frame]).filter(({ first }) => first >= frame);

function relabel(pieces, change) {
  for (const piece of pieces) Object.assign(piece, change);
}

const EDIT_EFFECTS = {
  split: ({ track, frame }) => relabel(piecesFrom(track, frame), { id: edits.nextId++ }),
  delete: ({ track }) => relabel(edits.piecesOf(track), { id: null }),
  class: ({ track, name }) => relabel(edits.piecesOf(track), { class: name }),

  swap({ track, other, frame }) {
    const [own, others] = [piecesFrom(track, frame), piecesFrom(other, frame)];
    relabel(own, { id: other });
    relabel(others, { id: track });
  },

  /** An ID has one box a frame, so where both have one, that of `track` stays. */
  join({ track, other }) {
    const kept = edits.piecesOf(track);
    const cuts = kept.flatMap(({ first, last }) => [first, last + 1]);
    for (const piece of edits.piecesOf(other, cuts)) {
      const isDouble = kept.some(({ first, last }) => first <= piece.first && piece.last <= last);
      piece.id = isDouble ? null : track;
    }
  },
};

function trackOfPieces(id, pieces) {
  pieces.sort((a, b) => a.first - b.first);
  const path = pieces.flatMap(({ source, first, last }) =>
    fileTracks.get(source).path.filter(([, , frame]) => first <= frame && frame <= last),
  );
  const end = pieces.at(-1);
  return {
    id,
    class: end.class ?? fileTracks.get(end.source).class,
    first: pieces[0].first,
    last: end.last,
    runs: pieces.map(({ first, last }) => [first, last]),
    path,
  };
}

edits.replay(report.source ? edits.list : []);

// The same report may be open in another tab, whose edits must not be written over.
window.addEventListener("storage", ({ key }) => {
  if (!key?.endsWith(`edits:${report.fingerprint}`) || !report.source) return;
  edits.replay(storage.read(`edits:${report.fingerprint}`) ?? []);
  announce("edits");
});
