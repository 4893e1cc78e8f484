// The buttons and keys that answer an item. Through a whole task, each keeps its place and its key.
class AnswerButtons {
  #rows = 0;
  #shared = 0; // How many answers end every item's list alike, as "I cannot tell" does.
  #spacers = [];
  #isScale;

  constructor(items) {
    const [{ answers: first, scale }] = items;
    const endsAlike = (n) => items.every(({ answers }) => `${answers.at(-n)}` === `${first.at(-n)}`);
    while (this.#shared < first.length && endsAlike(this.#shared + 1)) this.#shared++;
    this.#rows = Math.max(...items.map(({ answers }) => answers.length));
    this.#isScale = scale;
    if (scale) return;
    // Unseen copies of all the task's answers make each row as tall as the tallest will need.
    const all = new Map(items.flatMap(({ answers }) =>
      this.#inRows(answers).map(([row, , words]) => [`${row} ${words}`, [row, words]])));
    this.#spacers = [...all.values()].map(([row, words]) => this.#button(row, words, "spacer"));
  }

  #inRows(answers) {
    const own = answers.length - this.#shared;
    return answers.map((both, n) => [n < own ? n + 1 : n + 1 + this.#rows - answers.length, ...both]);
  }

  #key(row) { return row === this.#rows ? "?" : String(row); }

  #button(row, words, className = "") {
    if (this.#isScale && row <= 10) return element("button", row, "mark");
    const button = element("button", "", className);
    button.append(element("kbd", this.#key(row)), element("span", words));
    // The style sheet lays the answers out in one column, or in two.
    const place = { "--row": row, "--paired-row": Math.ceil(row / 2), "--column": 2 - row % 2 };
    for (const [name, value] of Object.entries(place)) button.style.setProperty(name, value);
    return button;
  }

  show({ answers }, chosen, give) {
    const buttons = this.#inRows(answers).map(([row, answer, words]) => {
      const button = this.#button(row, words);
      Object.assign(button.dataset, { key: this.#key(row), answer });
      button.setAttribute("aria-pressed", answer === chosen);
      // A double click must not grade the next item unseen.
      button.onclick = ({ detail }) => { if (detail < 2) give(answer); };
      return button;
    });
    if (this.#isScale) {
      const ends = element("p");
      ends.append(element("span", `1: ${answers[0][1]}`), element("span", `10: ${answers[9][1]}`));
      buttons.splice(10, 0, ends);
    }
    byId("answers").replaceChildren(...buttons, ...this.#spacers);
    byId("answers").classList.toggle("scale", this.#isScale);
  }
}

let typed = "";

// A number that may go on, as 1 may to 10, waits for its next digit or for Enter.
// Returns whether the key was part of an answer.
function answersTake({ key }, say) {
  const buttons = [...byId("answers").querySelectorAll("[data-key]")];
  const isNumber = /^\d$/.test(key);
  if (!buttons.length || !(isNumber || key === "?" || (key === "Enter" && typed))) {
    if (typed && key !== "Shift") say("Nothing was recorded.");
    if (key !== "Shift") typed = ""; // Some keyboards type digits with Shift.
    return false;
  }
  const whole = isNumber ? typed + key : key === "?" ? key : typed;
  const begun = buttons.filter(({ dataset }) => dataset.key.startsWith(whole));
  const exact = begun.find(({ dataset }) => dataset.key === whole);
  typed = "";
  if (isNumber && begun.some((button) => button !== exact)) {
    typed = whole;
    say(`Press Enter for ${whole}, or type the next digit.`);
  } else if (exact) exact.click();
  else say(`${whole} is not an answer. Nothing was recorded.`);
  return true;
}
