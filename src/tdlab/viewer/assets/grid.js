// A grid, and beside it a lens that enlarges the cells of the current update.

class GridView {
  constructor(film, stage, lens) {
    Object.assign(this, { film, lens, scene: film.scene, canvas: stage.appendChild(document.createElement("canvas")) });
    for (const name of ["walls", "starts", "goals", "pits"]) this[name] = new Set(this.scene[name]);
    const { moves } = this.scene;
    this.hasTriangles = film.letter === "Q" && moves.length === 4 && moves.every(([down, right]) => Math.abs(down) + Math.abs(right) === 1);
  }

  draw(view) {
    const { film, scene } = this;
    const [pen, width, height] = fresh(this.canvas);
    const size = Math.min((width - 6) / scene.width, (height - 6) / scene.height);
    const [left, top] = [(width - size * scene.width) / 2, (height - size * scene.height) / 2];
    const centre = (s) => [left + ((s % scene.width) + 0.5) * size, top + (Math.floor(s / scene.width) + 0.5) * size];
    const isSplit = this.hasTriangles && view.detail === "actions";

    for (let s = 0; s < film.points; s++) this.cell(pen, s, ...centre(s), size, view, isSplit);
    if (!film.isSolver) this.journey(pen, centre, size, isSplit);
    for (const [s, a, role] of film.marks) this.outline(pen, ...centre(s), size, isSplit ? a : null, role);
    if (!film.isSolver) {
      const now = film.now;
      const [x, y] = centre(film.step[now.kind === START ? "source" : "destination"][now.t]);
      const explored = now.kind !== START && film.step.choice[now.t] === EXPLORATORY;
      if (now.kind !== END) dot(pen, x, y, Math.max(size * 0.15, 4), explored ? "#ffcf5c" : "#fff", INK);
    }
    if (!this.lens.hidden) this.enlarge(view);
  }

  // The corners of the triangle of action a, or of the whole cell.
  corners(x, y, size, a) {
    const half = size / 2;
    if (a === null) return [[x - half, y - half], [x + half, y - half], [x + half, y + half], [x - half, y + half]];
    const [down, right] = this.scene.moves[a];
    return [[x, y], [x + (right - down) * half, y + (down + right) * half], [x + (right + down) * half, y + (down - right) * half]];
  }

  patch(pen, x, y, size, a, colour) {
    trace(pen, this.corners(x, y, size, a), true);
    Object.assign(pen, { fillStyle: colour }).fill();
  }

  cell(pen, s, x, y, size, { show, scale }, isSplit) {
    const { film, scene } = this;
    const border = () => size > 12 && (trace(pen, this.corners(x, y, size, null), true), stroke(pen, "#fff", Math.max(size / 36, 1), 0));
    if (this.walls.has(s) || this.pits.has(s) || film.terminal.has(s)) {
      const [colour, mark, ink] = this.walls.has(s) ? ["#38424c", "", ""] : this.pits.has(s) ? ["#c9ced4", "✕", "#7b8590"] : ["#eef1f4", this.goals.has(s) ? "G" : "", INK];
      this.patch(pen, x, y, size, null, colour);
      if (size > 12) write(pen, mark, x, y, size * 0.42, ink, { weight: 700 });
      return border();
    }
    const value = film.v(s, show);
    const best = size > 9 ? film.greedy(s, show) : [];
    const isLabelled = size >= (isSplit ? 76 : 34);
    if (isSplit) {
      scene.moves.forEach(([down, right], a) => {
        const q = film.q(s, a, show);
        this.patch(pen, x, y, size, a, film.allows(s, a) ? scale.fill(q) : "#eef1f4");
        if (size > 24) stroke(pen, "#ffffff55", 1, 0);
        if (isLabelled && film.allows(s, a)) {
          write(pen, brief(q), x + right * size * 0.315, y + down * size * 0.35, size * 0.135, scale.ink(q), { most: size * (right ? 0.3 : 0.6) });
        }
      });
    } else {
      this.patch(pen, x, y, size, null, scale.fill(value));
      if (isLabelled) write(pen, brief(value), x, y + size * (film.improves === false && show !== "exact" ? 0 : 0.31), size * 0.25, scale.ink(value), { most: size * 0.9 });
    }
    border();
    const length = size * (!isLabelled ? 0.3 : isSplit ? 0.13 : 0.22);
    for (const a of best) {
      const ink = scale.ink(isSplit ? film.q(s, a, show) : value);
      this.arrow(pen, x, y - (isLabelled && !isSplit ? size * 0.11 : 0), length, a, best.length === 1, ink);
    }
    const note = scene.notes[s] ?? (this.starts.has(s) && this.starts.size <= 4 ? "S" : "");
    if (note && size > 24) {
      const [nx, ny, letters] = [x - size * 0.35, y - size * 0.35, Math.min(size * 0.2, 18)];
      dot(pen, nx, ny, letters * 0.65, "#fff");
      write(pen, note, nx, ny + 1, letters, INK, { weight: 700, most: letters * 1.3 });
    }
  }

  // A lone arrow crosses the centre, and tied ones fan out from it.
  arrow(pen, x, y, length, a, isLone, colour) {
    const [down, right] = this.scene.moves[a];
    const [dx, dy] = [right, down].map((part) => (part * length) / (Math.hypot(down, right) || 1));
    const [back, head] = isLone ? [0.8, 0.5] : [0, 0.33];
    trace(pen, [[x - back * dx, y - back * dy], [x + dx, y + dy]]);
    for (const side of [-head, head]) {
      pen.moveTo(x + dx, y + dy);
      pen.lineTo(x + (1 - head) * dx + side * dy, y + (1 - head) * dy - side * dx);
    }
    stroke(pen, colour, Math.max(length * (isLone ? 0.17 : 0.12), 1), 0);
  }

  // The steps that an update spans or waits for, the last move, and the traces.
  journey(pen, centre, size, isSplit) {
    const { film } = this;
    const now = film.now;
    if (now.kind === START || now.kind === END) return;
    const first = Math.max(Math.min(film.windowStart, now.t), now.t - 2000);
    trace(pen, [...film.step.source.subarray(first, now.t + 1), film.step.destination[now.t]].map(centre));
    stroke(pen, film.windowStart <= now.t ? MARKS.trace : INK, Math.max(size * 0.06, 1.5));
    for (const [cell, z] of film.traces) {
      const [x, y] = centre(Math.floor(cell / film.outputs));
      const [down, right] = film.letter === "Q" ? this.scene.moves[cell % film.outputs] : [-1, 1];
      const away = size * (isSplit && size >= 76 ? 0.5 : 0.34);
      dot(pen, x + right * away, y + down * away, size * 0.12 * Math.sqrt(Math.min(Math.abs(z), 2)), MARKS.trace);
    }
  }

  outline(pen, x, y, size, a, role) {
    trace(pen, this.corners(x, y, size, a), true);
    stroke(pen, MARKS[role], Math.min(Math.max(size * 0.06, 2), 5));
  }

  enlarge(view) {
    const { film, scene } = this;
    const [pen, width, height, rem] = fresh(this.lens);
    const size = height - 1.6 * rem;
    const now = film.now;
    const marks = film.marks.toReversed();
    const cells = film.isSolver ? [] : [["S", now.isUpdate ? now.state : film.step.source[now.t]]];
    if (now.bootstraps || now.kind === MOVE) cells.push(["S′", film.step.destination[now.t]]);
    cells.forEach(([name, s], k) => {
      const [x, y] = [width / 2 + (k - 0.5) * (size + 1.5 * rem), size / 2 + 4];
      this.cell(pen, s, x, y, size, view, this.hasTriangles);
      if (marks[k]) this.outline(pen, x, y, size, this.hasTriangles ? marks[k][1] : null, marks[k][2]);
      write(pen, `${name} = (${Math.floor(s / scene.width)}, ${s % scene.width})`, x, height - 0.55 * rem, 0.95 * rem, INK);
    });
  }
}
