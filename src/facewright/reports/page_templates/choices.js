"use strict";
// The choices in force when the gallery was written, under the edits made in this browser.

function subjectOf(row) {
  if (row.choice === "never_merge") return JSON.stringify(["pair", ...[row.label, row.other_label].sort()]);
  return JSON.stringify(row.path ? ["photo", row.path] : ["label", row.label]);
}

const gist = (row) =>
  row ? JSON.stringify([row.choice, row.choice === "relabel" ? row.other_label : null]) : "";

class Choices {
  constructor({ columns, inForce, unused }) {
    this.columns = columns;
    this.unused = unused.map((place) => inForce[place]);
    const idle = new Set(this.unused);
    this.inForce = new Map(inForce.filter((row) => !idle.has(row)).map((row) => [subjectOf(row), row]));
    // One that names nothing now may yet apply, and must not hide a choice about today's photo.
    this.unused.forEach((row) => this.inForce.set(`unused ${JSON.stringify(row)}`, row));
    this.key = `facewright ${location.pathname}`;
    this.stored = { edits: {}, by: "", saved: true };
    this.lasting = true;
    this.update(() => {});
  }

  // Storage may be switched off or full. Edits then last until the page is left.
  inStorage(action) {
    try {
      if (this.lasting) action();
    } catch (error) {
      if (!(error instanceof DOMException)) throw error;
      this.lasting = false;
    }
  }

  refresh() {
    this.inStorage(() => (this.stored = JSON.parse(localStorage.getItem(this.key)) ?? this.stored));
    // Where the file has changed since an edit, it has taken that edit in or overruled it.
    const waiting = ([subject, edit]) => edit.over === gist(this.inForce.get(subject));
    this.stored.edits = Object.fromEntries(Object.entries(this.stored.edits).filter(waiting));
  }

  update(change) {
    this.refresh(); // another tab may have written
    change(this.stored);
    this.inStorage(() => localStorage.setItem(this.key, JSON.stringify(this.stored)));
  }

  get(subject) {
    return subject in this.stored.edits ? this.stored.edits[subject].row : this.inForce.get(subject);
  }

  // A row of null takes the choice back.
  set(changes) {
    this.update((stored) => {
      for (const [subject, row] of changes) {
        const over = gist(this.inForce.get(subject));
        if (over === gist(row)) delete stored.edits[subject];
        else stored.edits[subject] = { row, over };
      }
      stored.saved = false;
    });
  }

  all() {
    const subjects = new Set([...this.inForce.keys(), ...Object.keys(this.stored.edits)]);
    return [...subjects].map((subject) => [subject, this.get(subject)]).filter(([, row]) => row);
  }

  toCsv() {
    const rows = this.all().map(([, row]) => row);
    const columns = [...new Set([...this.columns, ...rows.flatMap(Object.keys)])];
    // A spreadsheet would run a cell such as =1+1; after an apostrophe it stays text.
    const cell = (text) => `"${(text ?? "").replace(/^'*[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
    const lines = [columns, ...rows.map((row) => columns.map((name) => row[name]))];
    return `\ufeff${lines.map((cells) => `${cells.map(cell).join(",")}\r\n`).join("")}`;
  }
}
