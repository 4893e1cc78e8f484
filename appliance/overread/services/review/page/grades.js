// The reviewer's answers, and the file that carries them. Each answer has the time when it was
// given, so files can be loaded in any order and the latest answer to each item stands.
class Grades {
  answers = []; // Items are graded in order, so that nobody picks the easy ones.
  #times = [];
  #onDisk = []; // The time of each answer, as a file that was read back has it.
  #offered = []; // The same, of the latest download.
  #key;

  constructor(key) { this.#key = key; }

  // A computer whose clock is behind must still be able to correct a loaded answer.
  #now() { return Math.max(Date.now(), ...this.#times.map((time) => time + 1)); }

  #missingFrom(times) { return this.#times.filter((time, at) => time !== times[at]).length; }

  get unchecked() { return this.#missingFrom(this.#onDisk); }

  get unsaved() {
    return this.#times.filter((time, at) => ![this.#onDisk[at], this.#offered[at]].includes(time)).length;
  }

  give(at, answer) {
    [this.answers[at], this.#times[at]] = [answer, this.#now()];
  }

  async asFile() {
    this.#offered = [...this.#times];
    const content = JSON.stringify({ saved: this.#now(), answers: this.answers, times: this.#times });
    const grades = await seal(this.#key, "grades", content);
    return JSON.stringify({ format: Number(format), page, grades });
  }

  // Throws unless every file is this page's, and then changes nothing. Returns how many answers
  // the files replaced, and how many of theirs were older than a different one.
  async load(files) {
    const saved = await Promise.all([...files].map(async (file) =>
      parsed(await unseal(this.#key, "grades", JSON.parse(await file.text()).grades))));
    const before = [...this.answers];
    for (const { answers, times } of saved) {
      for (const [at, time] of times.entries()) {
        if (!(time <= this.#times[at])) [this.answers[at], this.#times[at]] = [answers[at], time];
      }
    }
    // One file must hold everything, since one file is handed back.
    for (const { times } of saved) {
      if (this.#missingFrom(times) < this.unchecked) this.#onDisk = times;
    }
    const differs = (answers, at) => at < answers.length && answers[at] !== this.answers[at];
    return {
      replaced: before.filter((_, at) => differs(before, at)).length,
      older: this.answers.filter((_, at) => saved.some(({ answers }) => differs(answers, at))).length,
    };
  }
}
