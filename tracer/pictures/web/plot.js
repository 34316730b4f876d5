// The run from left to right on a log scale: each call's errors, or else its time.

const BAND = 28;

class Plot {
  /** `onPick` is given the call that is clicked. */
  constructor(run, onPick) {
    const { calls, errors } = run;
    const canvas = byId("plot");
    Object.assign(this, { run, canvas, from: 0, to: run.count, marks: errors?.marks ?? {} });
    this.series = errors
      ? [
          { name: "native", key: "native's own", values: calls.native, radius: 0.75 },
          { name: "local", key: "local", values: calls.local, radius: 0.9, square: true },
          {
            name: "total",
            key: "total, with inherited",
            values: calls.total,
            radius: 1,
            joined: true,
          },
        ]
      : [{ name: "time", values: run.time, radius: 1 }];
    this.findRange();
    byId("run").hidden = this.empty;
    put(byId("plot-title"), errors ? "Relative error along the run" : "Time of each call");
    put(
      byId("plot-key"),
      this.series
        .filter(({ key }) => key)
        .reverse()
        .map(({ name, key }) => html("span", { class: `key ${name}` }, key)),
    );

    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.dragged = [event.offsetX, event.offsetX];
    });
    canvas.addEventListener("pointermove", (event) => this.hover(event));
    canvas.addEventListener("pointerleave", () => (byId("tip").hidden = true));
    canvas.addEventListener("pointerup", (event) => {
      const [a, b] = (this.dragged ?? [0, 0]).sort((x, y) => x - y);
      this.dragged = null;
      if (b - a > 6) this.show(this.callAt(a), this.callAt(b) + 1);
      else if (run.count) onPick(this.nearest(event));
    });
    canvas.addEventListener("dblclick", () => this.show(0, run.count));
    new ResizeObserver(() => this.draw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  /** Whole decades that hold every figure, and whether 0 and failures need bands of their own. */
  findRange() {
    let [least, most] = [Infinity, 0];
    for (const values of [...this.series.map((each) => each.values), Object.values(this.marks)]) {
      for (const value of values) {
        if (value === 0) this.hasZero = true;
        else if (value === Infinity) this.hasFailure = true;
        else if (value > 0) [least, most] = [Math.min(least, value), Math.max(most, value)];
      }
    }
    this.empty = !most && !this.hasZero && !this.hasFailure;
    this.low = most ? Math.floor(Math.log10(least)) : ERROR_DECADES[0];
    this.high = most ? Math.max(Math.ceil(Math.log10(most)), this.low + 2) : ERROR_DECADES[1];
  }

  show(from, to) {
    Object.assign(this, { from, to });
    this.draw();
  }

  /** `chosen` and `found` are masks of calls, or nothing. `call` is the one that is selected. */
  light(chosen, found, call) {
    Object.assign(this, { mask: call === undefined ? (chosen ?? found) : null, call });
    if (call !== undefined && (call < this.from || call >= this.to)) this.show(0, this.run.count);
    else this.draw();
  }

  x(call) {
    return (
      this.left + ((call + 0.5 - this.from) / (this.to - this.from)) * (this.right - this.left)
    );
  }

  y(value) {
    if (value === 0) return this.bottom - BAND / 3;
    if (value === Infinity) return this.top + BAND / 3;
    const top = this.top + (this.hasFailure ? BAND : 0);
    const bottom = this.bottom - (this.hasZero ? BAND : 0);
    return bottom - ((Math.log10(value) - this.low) / (this.high - this.low)) * (bottom - top);
  }

  callAt(x) {
    const share = (x - this.left) / (this.right - this.left);
    return clamp(Math.floor(this.from + share * (this.to - this.from)), this.from, this.to - 1);
  }

  /** The call with a point nearest to the pointer, so that one outlier in thousands can be hit. */
  nearest({ offsetX, offsetY }) {
    let [best, distance] = [this.callAt(offsetX), Infinity];
    const last = this.callAt(offsetX + 5);
    for (let call = this.callAt(offsetX - 5); call <= last; call++) {
      for (const { values } of this.series) {
        const apart = Math.hypot(this.x(call) - offsetX, this.y(values[call]) - offsetY);
        if (apart < distance) [best, distance] = [call, apart];
      }
    }
    return best;
  }

  hover(event) {
    const { run } = this;
    if (!run.count) return;
    if (this.dragged) {
      this.dragged[1] = event.offsetX;
      this.draw();
    }
    const call = this.nearest(event);
    const text = run.errors ? errorText : durationText;
    const tip = put(
      byId("tip"),
      html("b", {}, `#${call} ${moduleOf(run, call)} ${siteOf(run, call).name}`),
      this.series
        .map(({ name, values }) => html("div", {}, `${name} ${text(values[call])}`))
        .reverse(),
    );
    tip.hidden = false;
    tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8)}px`;
    tip.style.top = `${event.clientY + 16}px`;
  }

  draw() {
    const { canvas, run } = this;
    if (this.empty) return;
    const { clientWidth: width, clientHeight: height } = canvas;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = (this.pen = canvas.getContext("2d"));
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, {
      font: `11px ${themed("sans")}`,
      textBaseline: "middle",
      lineJoin: "round",
    });
    const gutter = Object.keys(this.marks).length ? 122 : 8;
    Object.assign(this, {
      left: 54,
      right: width - gutter,
      top: run.errors ? 26 : 8,
      bottom: height - 22,
    });
    this.drawAxes();
    if (run.errors?.compared < this.to) {
      const x = Math.max(this.left, this.x(run.errors.compared - 0.5));
      this.shade(x, this.right);
      this.text("not compared", this.right - 6, this.top + 10, "muted", "right");
    }
    if (this.call !== undefined)
      this.line(this.x(this.call), this.top, this.x(this.call), this.bottom, "ink");
    this.series.forEach((series) => this.drawSeries(series));
    this.drawMarks();
    this.drawFlags();
    if (this.dragged) this.shade(...this.dragged);
  }

  drawAxes() {
    const { left, right, bottom, from, to } = this;
    const rule = (value, text) => {
      this.line(left, this.y(value), right, this.y(value), "grid");
      this.text(text, left - 7, this.y(value), "muted", "right");
    };
    const step = Math.ceil(((this.high - this.low) * 20) / (bottom - this.top));
    for (let decade = this.high; decade >= this.low; decade -= Math.max(step, 1)) {
      rule(
        10 ** decade,
        !this.run.errors ? durationText(10 ** decade) : decade ? `1e${decade}` : "1",
      );
    }
    if (this.hasZero) rule(0, "0");
    if (this.hasFailure) {
      this.pen.fillStyle = themed("alarm");
      this.pen.fillRect(left, this.top, right - left, (2 * BAND) / 3);
      this.text("NaN/Inf", left - 7, this.y(Infinity), "failed", "right");
    }
    const least = ((to - from) * 64) / (right - left);
    const power = 10 ** Math.max(0, Math.floor(Math.log10(least)));
    const tick = [1, 2, 5, 10].map((x) => x * power).find((x) => x >= least) ?? power;
    for (let call = Math.ceil(from / tick) * tick; call < to; call += tick) {
      this.text(whole(call), this.x(call), bottom + 13, "muted", "center");
    }
    this.text("call", left - 14, bottom + 13, "muted", "right");
  }

  drawSeries({ name, values, radius, joined, square }) {
    const { pen, from, to, mask } = this;
    const spacing = (this.right - this.left) / (to - from);
    const size = radius * clamp(spacing / 2.2, 1.2, 3.4);
    pen.fillStyle = pen.strokeStyle = themed(name);
    if (joined && spacing > 3) {
      Object.assign(pen, { globalAlpha: 0.4, lineWidth: 1.3 });
      pen.beginPath();
      for (let call = from; call < to; call++) {
        // The bands are off the scale, so a slope into one would mean nothing.
        const onScale = (value) => value > 0 && value < Infinity;
        const follows = call > from && onScale(values[call - 1]) && onScale(values[call]);
        pen[follows ? "lineTo" : "moveTo"](this.x(call), this.y(values[call]));
      }
      pen.stroke();
    }
    // Each pixel is drawn once, which keeps a million calls quick and loses no outlier.
    for (const bright of mask ? [0, 1] : [1]) {
      pen.globalAlpha = bright ? 1 : 0.25;
      const drawn = new Int32Array(this.canvas.clientHeight).fill(-1);
      for (let call = from; call < to; call++) {
        if (!(values[call] >= 0) || (mask && Boolean(mask[call]) !== Boolean(bright))) continue;
        const x = this.x(call);
        const y = this.y(values[call]);
        if (drawn[y | 0] === (x | 0)) continue;
        drawn[y | 0] = x | 0;
        if (square || size < 1.5) pen.fillRect(x - size, y - size, 2 * size, 2 * size);
        else this.dot(x, y, size);
      }
    }
    pen.globalAlpha = 1;
  }

  /** These are figures of the end, and not of any call, so they stand beside the calls. */
  drawMarks() {
    const marks = Object.entries(this.marks).sort((a, b) => b[1] - a[1]);
    const x = this.right + 16;
    if (marks.length) {
      const pinned = this.run.errors.callouts.find(({ call, flag }) => call === null && flag);
      if (pinned) this.pill(pinned, x - 8);
      else this.text("at the end", x - 6, 10, "muted");
      this.line(x, this.top, x, this.bottom, "grid");
    }
    let above = -Infinity;
    marks.forEach(([name, value], index) => {
      const [y, main] = [this.y(value), name !== "floor" && name !== "budget"];
      above = Math.min(Math.max(y, above + 13), this.bottom + 12 - 13 * (marks.length - 1 - index));
      this.line(x - 6, y, x + 6, y, main ? "ink" : "muted", main ? 3.5 : 1.5);
      this.text(`${name} ${errorText(value)}`, x + 11, above, main ? "ink" : "muted");
    });
  }

  drawFlags() {
    const { pen, run } = this;
    let free = 0;
    const shown = (run.errors?.callouts ?? []).filter(
      ({ call }) => call !== null && call >= this.from && call < this.to,
    );
    for (const { call, flag, kind } of shown.sort((a, b) => a.call - b.call)) {
      const [x, width] = [this.x(call), pen.measureText(flag).width + 14];
      const y = this.y(run.calls[kind === "enters" ? "local" : "total"][call]);
      const left = Math.max(free, Math.min(x - width / 2, this.right - width));
      free = left + width + 4;
      this.line(clamp(x, left + 8, left + width - 8), 17, x, y - 7, kind);
      pen.lineWidth = 1.8;
      pen.beginPath();
      pen.arc(x, y, 7, 0, 2 * Math.PI);
      pen.stroke();
      this.pill({ flag, kind }, left);
    }
  }

  pill({ flag, kind }, left) {
    const { pen } = this;
    pen.fillStyle = themed(kind);
    pen.beginPath();
    pen.roundRect(left, 1, pen.measureText(flag).width + 14, 17, 8.5);
    pen.fill();
    this.text(flag, left + 7, 10, "paper");
  }

  dot(x, y, radius) {
    this.pen.beginPath();
    this.pen.arc(x, y, radius, 0, 2 * Math.PI);
    this.pen.fill();
  }

  line(x0, y0, x1, y1, colour, lineWidth = 1) {
    Object.assign(this.pen, { strokeStyle: themed(colour), lineWidth });
    this.pen.beginPath();
    this.pen.moveTo(x0, y0);
    this.pen.lineTo(x1, y1);
    this.pen.stroke();
  }

  shade(x0, x1) {
    this.pen.fillStyle = themed("shade");
    this.pen.fillRect(x0, this.top, x1 - x0, this.bottom - this.top);
  }

  text(text, x, y, colour, textAlign = "left") {
    Object.assign(this.pen, { fillStyle: themed(colour), textAlign });
    this.pen.fillText(text, x, y);
  }
}
