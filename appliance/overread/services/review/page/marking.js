// A draft beside its signed report. The reviewer picks a sentence, and then the kind of its error.
// An answer is the marks as `core/draft_marks.py` writes them.
const KINDS = {
  missed: "Missed", false_finding: "False finding", wrong_side: "Wrong side", wrong_place: "Wrong place",
  wrong_severity: "Wrong size or severity", wrong_certainty: "Wrong certainty",
  invented_comparison: "Invented comparison", omitted_comparison: "Omitted comparison",
};
const PLAIN_KEYS = { none: "N", no_report: "X", unsure: "?" };

const marksIn = (answer = "") => answer.split("; ").map((part) => part.split(/:(.*)/))
  .filter(([kind]) => Object.hasOwn(KINDS, kind)).map(([kind, finding = ""]) => ({ kind, finding }));
const markInWords = ({ kind, finding }) => finding ? `${KINDS[kind]}: ${finding}` : KINDS[kind];

class Marking {
  #kept = new Map(); // Each item's marks, so that going back and forth loses none.
  #item; #marks; #give; #chosen; #lines; #line; #finding;

  show(item, chosen, give) {
    const kept = this.#kept.get(item);
    this.#marks = kept && kept.chosen === chosen ? kept.marks : marksIn(chosen);
    this.#kept.set(item, { chosen, marks: this.#marks });
    [this.#item, this.#chosen, this.#give, this.#line] = [item, chosen, give, undefined];
    this.#lines = [];
    byId("sides").replaceChildren(...item.sides.map((side) => {
      const column = element("section");
      const sentences = element("div", side.lines.length ? "" : "(empty)", "sentences");
      for (const { words, findings } of side.lines) {
        const line = { side, findings: [...findings, ""], row: element("div", "", "sentence"), tags: element("div") };
        line.row.append(element("span", words), line.tags);
        line.row.onclick = () => this.#pick(line);
        sentences.append(line.row);
        this.#lines.push(line);
      }
      column.append(element("h2", side.heading), sentences);
      return column;
    }));
    this.#draw();
  }

  // Returns whether the key was one of its own.
  takes({ key }) {
    const lines = this.#lines, line = this.#line, letter = key.toLowerCase();
    const step = { j: 1, k: -1 }[letter];
    const button = [...byId("answers").querySelectorAll("[data-key]")]
      .find(({ dataset }) => dataset.key.toLowerCase() === letter);
    if (step) this.#pick(lines.at((line ? lines.indexOf(line) + step : Math.min(step, 0)) % lines.length));
    else if (letter === "f" && line) {
      this.#pick(line, line.findings[(line.findings.indexOf(this.#finding) + 1) % line.findings.length]);
    } else if (key === "Enter" && document.activeElement.matches("button")) return false;
    else if (button?.disabled) say(this.#whyNot(button.dataset));
    else button?.click();
    return Boolean(step || button || letter === "f");
  }

  #whyNot({ kind, key }) {
    if (kind) return "First pick a sentence: in the report for what is missed or omitted, else in the draft.";
    return key === "Enter" ? "Nothing is marked. Press N if the draft has no errors." : "Take the marks off first.";
  }

  #pick(line, finding = line.findings[0]) {
    [this.#line, this.#finding] = [line, finding];
    this.#draw();
    line.row.scrollIntoView({ block: "nearest" });
  }

  // A named finding has one mark of a kind, though the impression repeats it.
  #toggle(kind) {
    const [place, finding] = [this.#lines.indexOf(this.#line), this.#finding];
    const same = this.#marks.find((mark) =>
      mark.kind === kind && mark.finding === finding && (finding || mark.place === place));
    if (!same) this.#marks.push({ kind, finding, place });
    else if (same.place === place) return this.#remove(same);
    else {
      same.place = place;
      say("That was marked already, and counts once.");
    }
    this.#draw();
  }

  #remove(mark) {
    this.#marks.splice(this.#marks.indexOf(mark), 1);
    this.#draw();
  }

  #answer(answer) {
    this.#kept.set(this.#item, { chosen: answer, marks: this.#marks });
    this.#give(answer);
  }

  #draw() {
    const tag = (words, className, act) => Object.assign(element("button", words, className), {
      onclick(event) { event.stopPropagation(); act(); },
    });
    const badge = (mark) => tag(`${markInWords(mark)} ×`, "badge", () => this.#remove(mark));
    for (const [place, line] of this.#lines.entries()) {
      const own = this.#marks.filter((mark) => mark.place === place);
      const names = line === this.#line && line.findings.length > 1 ? line.findings : [];
      line.tags.replaceChildren(...names.map((name) => tag(
        name || "something else", name === this.#finding ? "name due" : "name", () => this.#pick(line, name),
      )), ...own.map(badge));
      line.row.classList.toggle("picked", line === this.#line);
      line.row.classList.toggle("marked", own.length > 0);
    }
    // A loaded file has its marks, but not the sentences that they were on.
    byId("unplaced").replaceChildren(...this.#marks.filter(({ place }) => place === undefined).map(badge));
    const count = this.#marks.length;
    const button = (key, words, isOffered, act, data = {}) => {
      const made = Object.assign(element("button"), { disabled: !isOffered });
      made.append(element("kbd", key), element("span", words));
      Object.assign(made.dataset, { key, ...data });
      // A double click must not grade the next item unseen.
      made.onclick = ({ detail }) => { if (detail < 2) act(); };
      return made;
    };
    const text = this.#marks.map(({ kind, finding }) => finding ? `${kind}:${finding}` : kind).sort().join("; ");
    const done = button("Enter", count ? `Done: ${counted(count, "error")}` : "Done", count, () => this.#answer(text));
    done.classList.toggle("due", count > 0);
    byId("answers").classList.remove("scale");
    byId("answers").replaceChildren(
      ...Object.entries(KINDS).map(([kind, words], n) =>
        button(String(n + 1), words, this.#line?.side.kinds[kind], () => this.#toggle(kind), { kind })),
      done,
      ...this.#item.answers.map(([answer, words]) => {
        const made = button(PLAIN_KEYS[answer], words, !count, () => this.#answer(answer), { answer });
        made.setAttribute("aria-pressed", answer === this.#chosen);
        return made;
      }));
  }
}
