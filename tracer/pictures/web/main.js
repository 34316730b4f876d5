// The page's state, what the user can do to it, and what must then be drawn again.

/** A selection is a `group` or a `call`. It has `calls`, and a `site` if they share one. */
const callSelection = (run, call) => ({ call, calls: [call], site: siteOf(run, call) });

class Page {
  constructor(run) {
    Object.assign(this, { run, sites: siteTree(run), modules: moduleTree(run) });
    /**
     * `first` is where among the open calls the boxes begin. If there are too many groups to draw,
     * those near the call `focus` are drawn.
     */
    this.state = {
      tree: this.modules ?? this.sites,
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
    const byModule = state.tree === this.modules;
    byId("by-module").hidden = !this.modules;
    byId("by-module").ariaPressed = byModule;
    byId("fold-all").ariaPressed = !byModule && !count;
    byId("open-all").ariaPressed = !byModule && count > 0 && count === run.count;
    byId("levels").hidden = !byModule || state.tree.depth === 1;
    put(byId("level"), `level ${this.level} of ${state.tree.depth}`);
    byId("shallower").ariaDisabled = this.level === 1;
    byId("deeper").ariaDisabled = !view.groups.some(({ children }) => children.length);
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
      drawDetails(run, view, state, this);
      drawRanking(run, view, state, this);
    });
    this.plot.light(state.lit?.chosen, state.found, state.selection?.call);
    for (const button of byId("paint").children)
      button.ariaPressed = button.dataset.paint === state.paint;
  }

  selectedBox() {
    const { boxes, boxOf } = this.view;
    return this.state.selection?.calls.map((call) => boxes[boxOf[call]]).find((box) => box?.group);
  }

  /** Selects, and draws and shows the selection's box if it was not in sight. */
  select(selection) {
    const { run, state } = this;
    Object.assign(state, { selection, lit: selection && reach(run, selection.calls) });
    const { group, call } = selection ?? {};
    const name = group ? (group.kind === "site" ? group.id : group.name) : call;
    const address = new URLSearchParams(selection ? { [group?.kind ?? "call"]: name } : {});
    try {
      history.replaceState(null, "", `#${address}`);
    } catch {
      // A sandboxed frame, as in a notebook, has no address to keep the selection in.
    }
    if (!selection) return this.relight();
    const hiding = lineage(group?.parent).filter((outer) => !outer.tree.open.has(outer));
    if (hiding.length || (group && group.tree !== state.tree) || !this.selectedBox()) {
      state.tree = group?.tree ?? state.tree;
      hiding.forEach((outer) => state.tree.open.add(outer));
      state.focus = selection.calls[0];
      return this.refoldAtSelection();
    }
    this.relight();
    this.viewport.reveal(this.selectedBox());
  }

  /** Selects, and scrolls to the details. The plot does without, so as to stay under the pointer. */
  inspect(selection) {
    this.select(selection);
    const side = byId("side");
    const top = byId(this.plot.empty ? "details" : "run").offsetTop - side.offsetTop - 12;
    if (side.scrollTop > top || byId("details").offsetTop > 0.6 * innerHeight)
      side.scrollTo({ top });
  }

  /** A group of one call is brought into sight, and then selected as that call. */
  selectGroup = (group) => {
    const { site, calls } = group;
    if (calls.length > 1) return this.inspect({ group, site, calls });
    if (group.parent && !group.tree.open.has(group.parent)) this.select({ group, site, calls });
    this.selectCall(calls[0]);
  };

  selectCall = (call) => this.inspect(callSelection(this.run, call));

  selectBox = ({ kind, group, calls }) => {
    if (group) return kind === "call" ? this.selectCall(calls[0]) : this.selectGroup(group);
    this.turnPage(kind === "later" ? 1 : -1);
  };

  clear = () => {
    this.select(null);
    byId("side").scrollTo({ top: 0 });
  };

  stepBox(step) {
    const boxes = this.view.boxes.filter((box) => box.group);
    const index = boxes.indexOf(this.selectedBox());
    if (boxes.length)
      this.selectBox(boxes[index < 0 ? 0 : clamp(index + step, 0, boxes.length - 1)]);
  }

  stepCall(step) {
    if (!this.state.selection) return;
    const { group, site, call } = this.state.selection;
    if (group) return this.selectCall(group.calls[0]);
    const place = lowerBound(site.calls, call) + step;
    this.selectCall(site.calls[clamp(place, 0, site.calls.length - 1)]);
  }

  /** Refolds, with the page of open calls that holds the selection. */
  refoldAtSelection() {
    const { opened, pageSize } = unfold(this.run, this.state.tree);
    const first = lowerBound(opened, this.state.selection?.calls[0] ?? 0) - pageSize / 2;
    this.state.first = clamp(first, 0, opened.length - pageSize);
    this.refold();
  }

  turnPage(step) {
    const first = Math.max(this.state.first + step * this.view.pageSize, 0);
    if (first === this.state.first || first >= this.view.opened.length) return;
    this.state.first = first;
    this.refold();
  }

  /** Shows a tree, with these groups open. A selected group of the other tree is dropped. */
  showTree(tree, open = tree.open) {
    const { state } = this;
    if (state.selection?.group && state.selection.group.tree !== tree) this.select(null);
    state.tree = Object.assign(tree, { open: new Set(open) });
    this.refoldAtSelection();
  }

  /** The deepest level of modules that is shown. */
  get level() {
    return this.view.groups.reduce((most, { level }) => Math.max(most, level), 1);
  }

  stepLevel(step) {
    const { tree } = this.state;
    if (tree !== this.modules) return;
    openToLevel(tree, clamp(this.level + step, 1, tree.depth));
    this.refoldAtSelection();
  }

  /** The groups of several calls that hold the selection, outermost first. */
  holders() {
    const { selection, tree } = this.state;
    const innermost = selection && (selection.group ?? tree.leafOf(selection.call));
    return lineage(innermost).filter(({ calls }) => calls.length > 1);
  }

  toOpen = () => this.holders().find((group) => !group.tree.open.has(group));

  toFold = () => this.holders().findLast((group) => group.tree.open.has(group));

  openGroup(group) {
    group.tree.open.add(group);
    this.refoldAt(group);
  }

  foldGroup(group) {
    if (!group) return;
    descendants([group]).forEach((inner) => group.tree.open.delete(inner));
    this.refoldAt(group);
  }

  /** Refolds, and keeps this group in sight unless it holds the selection, which then is. */
  refoldAt(group) {
    const { state, viewport } = this;
    if (state.focus !== null) state.focus = group.calls[0];
    this.refoldAtSelection();
    const box = this.view.boxes[this.view.boxOf[group.calls[0]]];
    if (box?.group && !this.holders().includes(group)) viewport.reveal(box);
  }

  find(query) {
    this.state.found = search(this.run, query);
    this.clear();
  }

  /** Goes to the module that is named, the one call that matches, or the next box with a match. */
  findNext() {
    const { found, selection } = this.state;
    const module = this.modules?.named(byId("search").value.trim());
    if (module) return this.selectGroup(module);
    const first = found?.indexOf(1) ?? -1;
    if (first < 0) return;
    if (first === found.lastIndexOf(1)) return this.selectCall(first);
    const { groups, groupOf } = this.view;
    const matching = groups.filter(({ calls }) => calls.some((call) => found[call]));
    const now = selection && groups[groupOf[selection.calls[0]]];
    this.selectGroup(matching[(matching.indexOf(now) + 1) % matching.length]);
  }

  followAddress() {
    const address = new URLSearchParams(location.hash.slice(1));
    const group =
      this.sites.roots.find(({ id }) => id === address.get("site")) ??
      this.modules?.named(address.get("module"));
    const call = /^\d+$/.test(address.get("call")) ? Number(address.get("call")) : Infinity;
    if (call < this.run.count) this.selectCall(call);
    else if (group) this.selectGroup(group);
  }

  listen() {
    const { state, viewport, sites, modules } = this;
    const [graph, query, side] = ["graph", "search", "side"].map(byId);
    const buttons = {
      "by-module": () => this.showTree(modules),
      "fold-all": () => this.showTree(sites, []),
      "open-all": () => this.showTree(sites, sites.roots),
      shallower: () => this.stepLevel(-1),
      deeper: () => this.stepLevel(1),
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
      if (!box.group || !(opens || detail > 1)) this.selectBox(box);
      else if (box.calls.length > 1) this.openGroup(box.group);
      else this.foldGroup(box.kind === "call" ? box.group : box.group.parent);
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
      o: () => (this.toOpen() ? this.openGroup(this.toOpen()) : keys.u()),
      u: () => this.foldGroup(this.toFold()),
      a: () => {
        const isOpen = state.tree === sites && sites.open.size;
        buttons[!isOpen ? "open-all" : modules ? "by-module" : "fold-all"]();
      },
      "<": buttons.shallower,
      ">": buttons.deeper,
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
      const inPanel = side.contains(document.activeElement);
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
