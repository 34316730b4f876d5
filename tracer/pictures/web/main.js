// The page's state, what the user can do to it, and what must then be drawn again.

const callSelection = (run, call) => ({ site: siteOf(run, call), calls: [call], call });

class Page {
  constructor(run) {
    this.run = run;
    captionSites(run.ranked);
    /** `open` holds site indices, and `first` is where among their calls the boxes begin. */
    this.state = {
      open: new Set(),
      first: 0,
      focus: null,
      paint: "total",
      selection: null,
      lit: null,
      found: null,
    };
    this.viewport = new Viewport(byId("graph"), byId("scene"));
    this.plot = new Plot(run, (call) => this.select(callSelection(run, call)));
    drawCards(run, this);
    const jump = run.errors?.jumps[0];
    put(byId("jump"), jump && passage(run, jump, this));
    this.listen();
    this.refold();
    this.followAddress();
  }

  /** Lays the graph out anew, and shows it from the selection or the start. */
  refold() {
    this.redraw();
    this.frame();
  }

  frame() {
    const { viewport, view } = this;
    viewport.fit(this.bounds, READABLE);
    if (view.boxes.length) viewport.reveal(this.selectedBox() ?? view.boxes[0]);
    viewport.moved = false;
  }

  redraw() {
    const { run, state, viewport } = this;
    const view = (this.view = fold(run, state));
    this.bounds = placeView(run, view, viewport.room, state.paint);
    drawView(run, view, state.paint);
    const count = view.opened.length;
    const last = Math.min(state.first + view.pageSize, count);
    byId("pager").hidden = count <= view.pageSize;
    put(byId("page"), `${whole(state.first + 1)}–${whole(last)} of ${whole(count)} open calls`);
    byId("earlier").ariaDisabled = !state.first;
    byId("later").ariaDisabled = last === count;
    byId("fold-all").ariaPressed = !count;
    byId("open-all").ariaPressed = count > 0 && count === run.count;
    this.relight();
  }

  /** Colours the boxes anew, where they stand. */
  repaint() {
    const { run, state, view } = this;
    for (const box of view.boxes) box.rows = boxRows(run, box, state.paint, view.listed);
    drawView(run, view, state.paint);
    this.relight();
  }

  relight() {
    const { run, state, view } = this;
    lightView(run, view, state.lit, state.found);
    drawLegend(run, view, state);
    keepingFocus(() => {
      byId("jump").hidden = Boolean(state.selection || state.found) || !byId("jump").firstChild;
      drawDetails(run, state, this);
      drawSites(run, state, this);
    });
    this.plot.light(state.lit?.chosen, state.found, state.selection?.call);
    for (const button of byId("paint").children)
      button.ariaPressed = button.dataset.paint === state.paint;
  }

  selectedBox() {
    const { boxes, boxOf } = this.view;
    return this.state.selection?.calls.map((call) => boxes[boxOf[call]]).find((box) => box?.site);
  }

  /** Selects some calls of a site, and draws and shows their box if it was not in sight. */
  select(selection) {
    const { run, state } = this;
    Object.assign(state, { selection, lit: selection && reach(run, selection.calls) });
    const name = !selection
      ? ""
      : selection.call === undefined
        ? `site=${selection.site.id}`
        : `call=${selection.call}`;
    try {
      history.replaceState(null, "", `#${name}`);
    } catch {
      // A sandboxed frame, as in a notebook, has no address to keep the selection in.
    }
    if (selection && !this.selectedBox()) {
      if (state.open.has(selection.site.index)) this.pageTo(selection.calls[0]);
      else state.focus = selection.site;
      return this.refold();
    }
    this.relight();
    if (selection) this.viewport.reveal(this.selectedBox());
  }

  /** Selects, and scrolls to the details. The plot does without, so as to stay under the pointer. */
  inspect(selection) {
    this.select(selection);
    const side = byId("side");
    const top = byId(this.plot.empty ? "details" : "run").offsetTop - side.offsetTop - 12;
    if (side.scrollTop > top || byId("details").offsetTop > 0.6 * innerHeight)
      side.scrollTo({ top });
  }

  selectSite = (site) =>
    site.calls.length > 1
      ? this.inspect({ site, calls: site.calls })
      : this.selectCall(site.calls[0]);

  selectCall = (call) => this.inspect(callSelection(this.run, call));

  selectBox = ({ kind, site, calls }) => {
    if (site) return kind === "site" ? this.selectSite(site) : this.selectCall(calls[0]);
    this.turnPage(kind === "later" ? 1 : -1);
  };

  clear = () => {
    this.select(null);
    byId("side").scrollTo({ top: 0 });
  };

  stepBox(step) {
    const boxes = this.view.boxes.filter((box) => box.site);
    const index = boxes.indexOf(this.selectedBox());
    if (boxes.length)
      this.selectBox(boxes[index < 0 ? 0 : clamp(index + step, 0, boxes.length - 1)]);
  }

  stepCall(step) {
    if (!this.state.selection) return;
    const { site, call } = this.state.selection;
    const place = call === undefined ? 0 : lowerBound(site.calls, call) + step;
    this.selectCall(site.calls[clamp(place, 0, site.calls.length - 1)]);
  }

  /** Moves the page of open calls to hold this one. */
  pageTo(call) {
    const { opened, pageSize } = openCalls(this.run, this.state.open);
    const first = lowerBound(opened, call) - pageSize / 2;
    this.state.first = clamp(first, 0, opened.length - pageSize);
  }

  turnPage(step) {
    const first = Math.max(this.state.first + step * this.view.pageSize, 0);
    if (first === this.state.first || first >= this.view.opened.length) return;
    this.state.first = first;
    this.refold();
  }

  setOpen(indices) {
    this.state.open = new Set(indices);
    this.pageTo(this.state.selection?.calls[0] ?? 0);
    this.refold();
  }

  toggle(site) {
    const open = new Set(this.state.open);
    if (!open.delete(site.index)) open.add(site.index);
    this.state.focus &&= site;
    this.setOpen(open);
  }

  find(query) {
    this.state.found = search(this.run, query);
    this.clear();
  }

  /** Goes to the next box with a match, or to the one call that matches. */
  findNext() {
    const { found, selection } = this.state;
    const first = found?.indexOf(1) ?? -1;
    if (first < 0) return;
    if (first === found.lastIndexOf(1)) return this.selectCall(first);
    const sites = this.run.ranked.filter((site) => site.calls.some((call) => found[call]));
    this.selectSite(sites[(sites.indexOf(selection?.site) + 1) % sites.length]);
  }

  followAddress() {
    const address = new URLSearchParams(location.hash.slice(1));
    const site = this.run.ranked.find(({ id }) => id === address.get("site"));
    const call = /^\d+$/.test(address.get("call")) ? Number(address.get("call")) : Infinity;
    if (call < this.run.count) this.selectCall(call);
    else if (site) this.selectSite(site);
  }

  listen() {
    const { run, state, viewport } = this;
    const [graph, query, side] = ["graph", "search", "side"].map(byId);
    const openAll = () => this.setOpen(run.sites.keys());
    const buttons = {
      "fold-all": () => this.setOpen([]),
      "open-all": openAll,
      fit: () => viewport.fit(this.bounds),
      "zoom-in": () => viewport.zoom(1.3),
      "zoom-out": () => viewport.zoom(1 / 1.3),
      earlier: () => this.turnPage(-1),
      later: () => this.turnPage(1),
    };
    for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", action);
    byId("paint").addEventListener("click", ({ target }) => {
      state.paint = target.dataset.paint ?? state.paint;
      this.repaint();
    });
    graph.addEventListener("click", ({ target, detail }) => {
      const box = this.view.boxes[target.closest(".box")?.dataset.box];
      const opens = target.matches(".opener");
      if (detail > 1 && this.justOpened) return;
      this.justOpened = opens;
      if (!box) return this.clear();
      if (box.site && (opens || detail > 1)) this.toggle(box.site);
      else this.selectBox(box);
    });
    query.addEventListener("input", () => this.find(query.value));
    addEventListener("hashchange", () => this.followAddress());
    addEventListener("resize", () => viewport.moved || this.frame());

    const keys = {
      "/": () => query.select(),
      "?": () => byId("help").togglePopover(),
      j: () => this.stepBox(1),
      k: () => this.stepBox(-1),
      n: () => this.stepCall(1),
      p: () => this.stepCall(-1),
      o: () => state.selection && this.toggle(state.selection.site),
      a: () => (state.open.size ? this.setOpen([]) : openAll()),
      "[": buttons.earlier,
      "]": buttons.later,
      f: buttons.fit,
      "+": buttons["zoom-in"],
      "=": buttons["zoom-in"],
      "-": buttons["zoom-out"],
      arrowleft: () => viewport.pan(80, 0),
      arrowright: () => viewport.pan(-80, 0),
      arrowup: () => viewport.pan(0, 80),
      arrowdown: () => viewport.pan(0, -80),
    };
    addEventListener("keydown", (event) => {
      const key = event.key.toLowerCase();
      const inPanel = side.contains(event.target);
      if (key === "escape") {
        // Each press undoes one thing. The browser closes the help.
        if (byId("help").matches(":popover-open")) return;
        event.preventDefault();
        if (event.target === query) query.blur();
        else this.find((query.value = ""));
      } else if (key === "pagedown" || key === "pageup") {
        if (!inPanel) side.scrollBy(0, (key === "pageup" ? -0.85 : 0.85) * side.clientHeight);
      } else if (event.target === query) {
        if (key === "enter") this.findNext();
      } else if (inPanel && key.startsWith("arrow")) {
        // The browser scrolls the panel.
      } else if (Object.hasOwn(keys, key) && !event.ctrlKey && !event.metaKey && !event.altKey) {
        event.preventDefault();
        keys[key]();
      }
    });
  }
}

try {
  const run = await loadRun();
  document.body.classList.toggle("errors", Boolean(run.errors));
  byId("paint").hidden = !run.errors;
  put(byId("status"), "No GEMM was recorded.").hidden = run.count > 0;
  new Page(run);
  document.body.dataset.ready = performance.now().toFixed(0);
} catch (error) {
  put(
    byId("status"),
    `This page cannot be shown: it is damaged, or the browser is older than 2023. ${error}`,
  ).hidden = false;
  throw error;
}
