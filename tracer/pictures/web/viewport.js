// Pans and zooms the scene, by mouse, touch or command.

const MARGIN = 22;
/** The scales between which a new picture is first shown. At the least, its text is 9 px high. */
const READABLE = 0.82;
const MAX_FIT = 1.15;

class Viewport {
  constructor(frame, scene) {
    Object.assign(this, { frame, scene, x: 0, y: 0, scale: 1, pointers: new Map(), travel: 0 });
    frame.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        const rate = (event.ctrlKey ? 0.01 : 0.002) * (event.deltaMode ? 16 : 1);
        this.zoom(Math.exp(-clamp(event.deltaY * rate, -0.4, 0.4)), event);
      },
      { passive: false },
    );
    frame.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      this.pointers.set(event.pointerId, event);
      this.travel = 0;
    });
    addEventListener("pointermove", (event) => this.drag(event));
    for (const name of ["pointerup", "pointercancel"]) {
      addEventListener(name, (event) => this.pointers.delete(event.pointerId));
    }
    // The click that ends a drag selects nothing.
    frame.addEventListener(
      "click",
      (event) => this.travel > 4 && event.stopImmediatePropagation(),
      true,
    );
  }

  get room() {
    const { width, height } = this.frame.getBoundingClientRect();
    return { width: Math.max(width - 2 * MARGIN, 50), height: Math.max(height - 2 * MARGIN, 50) };
  }

  drag(event) {
    const before = this.pointers.get(event.pointerId);
    if (!before) return;
    this.pointers.set(event.pointerId, event);
    const [dx, dy] = [event.clientX - before.clientX, event.clientY - before.clientY];
    this.travel += Math.hypot(dx, dy);
    const other = [...this.pointers.values()].find((each) => each !== event);
    const apart = (a) => Math.hypot(a.clientX - other.clientX, a.clientY - other.clientY) || 1;
    if (other) this.zoom(apart(event) / apart(before), other);
    else this.pan(dx, dy);
  }

  /** Every change of the view passes here, and sets `moved`. */
  pan(dx, dy) {
    this.moved = true;
    this.x += dx;
    this.y += dy;
    this.scene.setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale})`);
  }

  /** Zooms about a pointer, or the centre. */
  zoom(factor, pointer) {
    const { left, top, width, height } = this.frame.getBoundingClientRect();
    const [x, y] = pointer
      ? [pointer.clientX - left, pointer.clientY - top]
      : [width / 2, height / 2];
    const growth = clamp(this.scale * factor, 0.02, 4) / this.scale;
    this.scale *= growth;
    this.pan((this.x - x) * (growth - 1), (this.y - y) * (growth - 1));
  }

  /** Shows all within the bounds; or, if that would be smaller than `least`, their beginning. */
  fit({ left, top, right, bottom }, least = 0.02) {
    const { width, height } = this.room;
    const [tight, loose] = [width / (right - left), height / (bottom - top)].sort((a, b) => a - b);
    this.scale = tight >= least ? Math.min(tight, MAX_FIT) : clamp(loose, least, 1);
    this.x = MARGIN + (width - (right + left) * this.scale) / 2;
    this.y = MARGIN + Math.max(0, (height - (bottom - top) * this.scale) / 2) - top * this.scale;
    this.pan(0, 0);
  }

  /** Centres a box along each axis on which it is not wholly in sight. */
  reveal(box) {
    const shift = (centre, size, room) => {
      const away = MARGIN + room / 2 - centre;
      return Math.abs(away) + (size * this.scale) / 2 > room / 2 + MARGIN ? away : 0;
    };
    const dx = shift(this.x + box.x * this.scale, box.width, this.room.width);
    const dy = shift(this.y + box.y * this.scale, box.height, this.room.height);
    if (dx || dy) this.pan(dx, dy);
  }
}
