// Pictures from before and after a mistake or a doubtful place. They are cut from the video as they
// scroll into view, so that the report needs no file for each.
"use strict";

const CROP_MARGIN = 1.5; // times the box's longer side

const crops = {
  footage: new Footage(), // its own, so that the player stays where it is
  wishes: new WeakMap(), // canvas -> what it is to show
  visible: new Set(),
  busy: false,

  observer: new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries)
      crops.visible[isIntersecting ? "add" : "delete"](target);
    crops.work();
  }),

  /** `item` has a frame and a box as `before` and as `after`. Those `atOnce` are ready to print. */
  pair(item, result, atOnce) {
    const crop = (moment) => {
      const canvas = make("canvas", { role: "img", ariaLabel: `The scene ${moment}` });
      this.wishes.set(canvas, { item, moment, result });
      if (atOnce) this.visible.add(canvas);
      else this.observer.observe(canvas);
      return make("span", {}, canvas, moment);
    };
    return make("span", { className: "crops" }, crop("before"), crop("after"));
  },

  forgetAll() {
    this.observer.disconnect();
    this.visible.clear();
  },

  async work() {
    if (this.busy) return;
    this.busy = true;
    for (const canvas of this.visible) {
      this.observer.unobserve(canvas);
      this.visible.delete(canvas);
      await this.paint(canvas, this.wishes.get(canvas));
    }
    this.busy = false;
  },

  async paint(canvas, { item, moment, result }) {
    const [wanted, box] = item[moment];
    const frame = Math.max(wanted, report.first);
    const [boxes] = await Promise.all([boxesAt(frame), this.footage.seek(frame)]);
    if (!canvas.isConnected) return;
    const side = Math.max(CROP_MARGIN * Math.max(box[2] - box[0], box[3] - box[1]), WIDTH / 40);
    const corner = [WIDTH, HEIGHT].map((limit, axis) => {
      const centred = (box[axis] + box[axis + 2] - side) / 2;
      return side < limit ? clamp(centred, 0, limit - side) : (limit - side) / 2;
    });
    const painter = Painter.on(canvas, [...corner, side]);
    painter.image(this.footage.picture);
    const { tracks, truth } = boxes[result];
    const isConcerned = (row) => [item.track, item.old_track, item.other].includes(row.source);
    const isInside = (row) =>
      corner.every((low, axis) => row.box[axis + 2] > low && row.box[axis] < low + side);
    for (const row of tracks)
      painter.box(row.box, colourOf(row.id, isConcerned(row) ? 1 : 0.5), isConcerned(row) ? 2 : 1);
    for (const row of truth.filter(({ id }) => id === item.object)) {
      painter.box(row.box, row.verdict === UNMATCHED ? INK.lost : INK.plain, 1.5, true);
    }
    for (const row of tracks.filter(isConcerned).filter(isInside)) {
      painter.label(String(row.id), row.box[0], row.box[1], colourOf(row.id));
    }
    canvas.dataset.frame = frame;
  },
};
