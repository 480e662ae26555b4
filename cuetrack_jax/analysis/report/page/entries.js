// What the lists and the timeline say of a mistake, a doubtful place, an event or a track.
// Each function gives `words`, and the `frame` and `selection` that a click leads to.
"use strict";

const CAUSES = {
  "missed detection": "no box was near the object",
  overlap: "the object overlapped another, or was hidden",
  jump: "a box moved far from one frame to the next",
  "loose box": "a box was near, but overlapped the true one by less than half",
  "wrong class": "a box fitted, but had another class",
  duplicate: "two tracks were on one object",
  "false detection": "no labelled object was near the box",
  "out of view": "the object was away and came back",
  "new track": "one track ended, and another took over at once",
};
const DOUBTS = {
  swap: { title: "Swap?", edit: "swap", says: (a, b) => `Track ${b} is where ${a} was going` },
  break: { title: "Break?", edit: "join", says: (a, b) => `Track ${a} begins where ${b} ended` },
  leap: { title: "Leap", edit: "split", says: (a) => `Track ${a} leaps, or changes its size` },
  pass: { title: "Close pass", edit: "swap", says: (a, b) => `Tracks ${a} and ${b} overlap` },
  brief: { title: "Brief track", edit: "delete", says: (a) => `Track ${a} is very short` },
  unsure: { title: "Unsure", edit: "split", says: (a) => `Track ${a} may change object here` },
};
const VERBS = {
  forward: "goes forward over",
  backward: "goes backward over",
  enter: "enters",
  exit: "leaves",
};
const HOW = { hidden: "while hidden", appeared: "first seen inside", vanished: "last seen inside" };

/** As `currentId`, for a frame in which the track may have no box: its last one before counts. */
function idAround(result, source, frame) {
  const { runs } = (result === 0 && fileTracks.get(source)) || { runs: [[frame, frame]] };
  const [first, last] = runs.findLast(([start]) => start <= frame) ?? runs[0];
  return currentId(result, source, clamp(frame, first, last));
}

function mistakeEntry(mistake, result) {
  const { kind, first, last, harm, cause, object, track, old_track: oldTrack } = mistake;
  const whole = (result === 0 ? fileTracks : tracksById[result]).get(track);
  const who = {
    switch: `Object ${object}: track ${oldTrack} → ${track}`,
    lost: `Object ${object}${oldTrack === null ? "" : `, from track ${oldTrack}`}`,
    false: `${whole?.first === first && whole?.last === last ? "All" : "Part"} of track ${track}`,
  }[kind];
  const title = keyed("b", `var(--${kind})`, KINDS[kind]);
  const mark = mistake.whose === "own" && make("mark", {}, "only here");
  const words = [
    make("div", {}, title, mark),
    make("span", {}, who),
    make("span", {}, `Likely ${cause}: `, muted(CAUSES[cause])),
    muted(clockOf(first), `affects ${counted(harm, "box", "boxes")}`),
  ];
  const [own, other] = [track ?? oldTrack, track === null ? null : oldTrack].map((id) =>
    idAround(result, id, first),
  );
  return { words, frame: first, selection: { result, track: own, other, object } };
}

/** Its `edit` is the likely cure, unless the place has been mended. */
function doubtEntry(doubt) {
  const { kind, frame, before, after } = doubt;
  const [track, other] = [doubt.track, doubt.other].map((id) => idAround(0, id, frame));
  const [was, is] = [before, after].map(([at]) => idAround(0, doubt.track, at));
  const isMended = track === null || (kind === "break" ? track === other : was !== is);
  const { title, says, edit } = DOUBTS[kind];
  const names = [track ?? doubt.track, other ?? doubt.other];
  const words = [
    make("div", {}, keyed("b", "var(--lost)", title), isMended && make("mark", {}, "mended")),
    make("span", {}, says(...(isMended ? [doubt.track, doubt.other] : names))),
    muted(clockOf(frame), `doubt ${doubt.doubt.toFixed(2)}`),
  ];
  const cure = !isMended && editOf(edit, track, other, frame);
  return { words, frame, selection: { result: 0, track, other }, edit: cure };
}

function eventEntry(event) {
  const { frame, id, place, how, seconds, speed } = event;
  const remarks = [
    HOW[how],
    seconds !== null && `after ${seconds} s`,
    speed !== null && `${speed} m/s`,
  ];
  const title = keyed("span", colourOf(id), `${trackName(event)} ${VERBS[event.event]} `);
  title.append(make("b", {}, place));
  const words = [make("div", {}, title), muted(timeOfDay(frame) || clockOf(frame), ...remarks)];
  return { words, frame, selection: { result: 0, track: idAround(0, id, frame) } };
}

function trackEntry(track, result) {
  const { id, first, last } = track;
  const gaps = gapsOf(track).length;
  const words = [
    keyed("b", colourOf(id), trackName(track)),
    muted(
      `${clockOf(first)} – ${clockOf(last)}`,
      `${durationOf(track).toFixed(1)} s`,
      gaps > 0 && counted(gaps, "gap"),
    ),
  ];
  return { words, frame: first, selection: { result, track: id } };
}
