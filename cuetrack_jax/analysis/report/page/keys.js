// The keyboard. Space and the arrows belong to the player, whatever was clicked last.
// A control keeps them only while text is typed in it, or if it was reached with Tab.
"use strict";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let usesTab = false;
document.addEventListener("pointerdown", () => (usesTab = false), true);

function controlNeeds({ key, target }) {
  if (target.matches("input[type=text]")) return true;
  if (target.matches("input[type=number]")) return key !== " ";
  if (!usesTab) return false;
  return target.matches(key === " " ? "button, summary, select, [type=checkbox]" : "select");
}

/** Each of these two tells whether it has used the key. */
function drawingKey({ key, shiftKey, target }) {
  if (key in ARROWS) sketch.movePointer(ARROWS[key], shiftKey);
  else if (key === "Enter" && target.matches("canvas, body")) sketch.addCorner(sketch.pointer);
  else if (key === "Backspace") sketch.undo();
  else if (key === "Escape") sketch.begin(sketch.draft.kind);
  else return false;
  return true;
}

function playerKey({ key, shiftKey, target }) {
  const [step] = ARROWS[key] ?? [0];
  if (key === " ") player.toggle();
  else if (step && shiftKey) player.stepSeconds(step);
  else if (step) player.seek(player.frame + step);
  else return false;
  if (!usesTab) target.blur(); // or the control would also act when the key comes up
  return true;
}

document.addEventListener("keydown", (event) => {
  const { key, target, ctrlKey, metaKey, altKey, shiftKey } = event;
  const isField = target.matches("input[type=text], input[type=number]");
  if (key === "Tab") usesTab = true;
  if (isField && ["Enter", "Escape"].includes(key)) return target.blur();
  if (altKey || controlNeeds(event)) return;
  if (ctrlKey || metaKey) {
    if (key !== "z" || shiftKey) return;
    if (sketch.draft || undoes === sketch) sketch.undo();
    else edits.undo();
  } else if (!(sketch.draft && drawingKey(event)) && !playerKey(event)) return;
  event.preventDefault();
});

// Ctrl+Z goes back in whichever was changed last.
let undoes = edits;
listen("edits", () => (undoes = edits));
listen("places", () => (undoes = sketch));
