// The controls that edit the selected track.
"use strict";

const MENU_LENGTH = 100; // tracks, the nearest in time

const sharedFrames = (one, other) =>
  sum(
    one.runs.flatMap(([first, last]) =>
      other.runs.map(([from, to]) => Math.max(Math.min(last, to) - Math.max(first, from) + 1, 0)),
    ),
  );

/** The edit of this kind, or null where it makes no sense. `track` and `other` are IDs. */
function editOf(kind, track, other, frame) {
  const [one, two] = [tracksById[0].get(track), tracksById[0].get(other)];
  if (!one || !source) return null;
  if (kind === "delete") return { kind, track };
  if (kind === "class") return { kind, track, name: byId("mend-name").value.trim() };
  if (kind === "split")
    return one.first < frame && frame <= one.last ? { kind, track, frame } : null;
  if (!two || two === one) return null;
  if (kind === "swap")
    return frame <= Math.max(one.last, two.last) ? { kind, track, other, frame } : null;
  const [earlier, later] = one.first <= two.first ? [one, two] : [two, one];
  const classes = one.class === two.class ? [] : [earlier.class, later.class];
  return { kind, track: earlier.id, other: later.id, doubles: sharedFrames(one, two), classes };
}

function describeEdit({ kind, track, other, frame, name, doubles, classes }) {
  const dropped = doubles
    ? `, dropping its boxes in the ${counted(doubles, "frame")} they share`
    : "";
  const mixed = classes?.length
    ? ` (its rows stay ${classes.join(" and ")} until you set a class)`
    : "";
  return {
    split: `Split ${track} at frame ${frame}`,
    delete: `Delete ${track}`,
    class: `Set the class of ${track} to ${name}`,
    swap: `Swap ${track} and ${other} from frame ${frame}`,
    join: `Join ${other} to ${track}${dropped}${mixed}`,
  }[kind];
}

const mending = {
  get chosen() {
    return player.selection?.result === 0 ? player.selection : {};
  },

  edit(kind) {
    return editOf(kind, this.chosen.track, this.chosen.other, player.frame);
  },

  apply(edit) {
    const fault = edit.kind === "class" && classFault(edit.name);
    if (fault) return this.tell(fault, true);
    edits.add(edit);
    const other = { split: edits.nextId - 1, swap: edit.other }[edit.kind];
    player.select({ result: 0, track: edit.track, other });
  },

  tell(text, isFault = false) {
    Object.assign(byId("mend-status"), {
      textContent: text,
      className: isFault ? "fault" : "muted",
    });
  },

  refresh() {
    const distance = ({ first, last }) => Math.max(first - player.frame, player.frame - last, 0);
    const near = report.results[0].tracks
      .toSorted((a, b) => distance(a) - distance(b))
      .slice(0, MENU_LENGTH);
    for (const [role, none] of Object.entries({ track: "Track…", other: "With…" })) {
      const chosen = tracksById[0].get(this.chosen[role]);
      const tracks = [...new Set([...near, chosen])].filter(Boolean).sort((a, b) => a.id - b.id);
      const option = (track) => new Option(trackName(track), track.id, false, track === chosen);
      byId(`mend-${role}`).replaceChildren(new Option(none, ""), ...tracks.map(option));
    }
    for (const kind of Object.keys(EDIT_EFFECTS)) byId(`mend-${kind}`).disabled = !this.edit(kind);
    byId("mend-undo").disabled = byId("mend-save").disabled = !edits.list.length;
  },

  showEdits() {
    const { list } = edits;
    const stale = "Counts, scores and the heat map are of the unedited file.";
    this.tell(
      list.length
        ? `${counted(list.length, "edit")}; the last: ${describeEdit(list.at(-1))}. ${stale}`
        : "Click a box or a bar to choose a track, and with Shift a second one.",
    );
    const names = new Set(source.classes.map(([name]) => name));
    for (const { name } of list) if (name) names.add(name);
    byId("mend-classes").replaceChildren(...[...names].map((name) => new Option(name)));
    this.refresh();
  },

  async save(file) {
    if (!file && !source.isHeld && heldText === null) {
      this.tell(
        `Choose ${source.name}: it has more than the page shows, so the report has no copy.`,
      );
      return byId("mend-file").click();
    }
    try {
      const name = await saveMended(file);
      const beside = source.sidecars.join(" and ");
      const advice = beside && ` Give it the original's name and place, beside ${beside}.`;
      this.tell(`Saved as ${name}, with ${counted(edits.list.length, "edit")}.${advice}`);
    } catch (error) {
      this.tell(`Not saved. ${error.message}`, true);
    }
  },
};

function startMending() {
  byId("mend").hidden = false;
  byId("mend-class-group").hidden = !Object.keys(source.classCells).length;
  if (IS_COMPARISON) byId("mend-title").append(" ", muted(report.results[0].name));
  for (const kind of Object.keys(EDIT_EFFECTS)) {
    byId(`mend-${kind}`).onclick = () => mending.apply(mending.edit(kind));
  }
  for (const role of ["track", "other"]) {
    byId(`mend-${role}`).onchange = ({ target: { value } }) => {
      const { track, other } = mending.chosen;
      player.select({ result: 0, track, other, [role]: value ? Number(value) : null });
    };
  }
  byId("mend-name").onkeydown = ({ key }) => {
    if (key === "Enter") byId("mend-class").click();
  };
  byId("mend-undo").onclick = () => edits.undo();
  byId("mend-save").onclick = () => mending.save();
  byId("mend-file").onchange = async ({ target }) => {
    if (target.files.length) await mending.save(target.files[0]);
    target.value = "";
  };
  listen("edits", () => mending.showEdits());
  listen("selection", () => mending.refresh());
  listen("frame", () => player.playing || mending.refresh());
  mending.showEdits();
}

if (source) startMending();
