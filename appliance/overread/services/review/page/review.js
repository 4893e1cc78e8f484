// Opens the page, and takes the reviewer from one item to the next.
let pageKey, items, stacks, grades;
const tasks = new Map();
let at = 0;

const nounOf = (item) => item.heading.toLowerCase();

async function open(passphrase) {
  pageKey = await keyOf(passphrase);
  const content = parsed(await unseal(pageKey, "items"));
  grades = new Grades(await crypto.subtle.importKey(
    "raw", bytes(content.key), "AES-GCM", false, ["encrypt", "decrypt"]));
  ({ items, stacks } = content);
  for (const name of new Set(items.map(({ task }) => task))) {
    const own = items.filter(({ task }) => task === name);
    const isReport = nounOf(own[0]) === "report";
    const isDraft = own[0].sides.length > 0;
    const what = isReport ? counted(own.length, "radiology report") :
      isDraft ? counted(own.length, "drafted report") :
      `${counted(own.length, "reply", "replies")} of the model`;
    tasks.set(name, {
      about: `${what}: ${own[0].ask}`,
      buttons: isDraft ? new Marking() : new AnswerButtons(own),
      hasImages: own.some((item) => item.stacks.length),
    });
  }
  write("welcome", `A review for ${content.reviewer}`);
  byId("tasks").append(...[...tasks.values()].map(({ about }) => element("li", about)));
  const has = { images: stacks.length, volumes: stacks.some(({ images }) => images.length > 1) };
  has.drafts = items.some(({ sides }) => sides.length);
  for (const hint of document.querySelectorAll("dl [class]")) hint.hidden = !has[hint.className];
  byId("lock").remove();
  byId("review").hidden = false;
  show(0);
  byId("introduction").showModal();
}

function show(position) {
  const done = grades.answers.length;
  at = Math.max(0, Math.min(position, done));
  typed = "";
  const item = items[at];
  const task = tasks.get(item?.task);
  write("place", item ? `${item.heading} ${at + 1} of ${items.length}` : "All graded");
  write("left", `${items.length - done} left`);
  write("start", done ? "Go on" : "Start");
  Object.assign(byId("progress"), { max: items.length, value: done });
  byId("review").classList.toggle("text-only", !task?.hasImages);
  const isDraft = Boolean(item?.sides.length);
  byId("review").classList.toggle("drafted", isDraft);
  byId("grading").hidden = !item;
  byId("shown").hidden = !item || isDraft;
  byId("compared").hidden = !isDraft;
  byId("finished").hidden = Boolean(item);
  byId("back").disabled = at === 0;
  byId("forward").disabled = at === done;
  byId("ungraded").disabled = at === done || done === items.length;
  showImages(pageKey, (item?.stacks ?? []).map((number) => stacks[number]), item?.no_image ?? "");
  byId("answers").replaceChildren();
  if (item) {
    write("ask", item.ask);
    task.buttons.show(item, grades.answers[at], give);
    showTexts(item);
  }
  if (at < done) say(`You answered: ${wordsOf(at)}`);
  else say(at ? lastAnswer(at - 1) : "");
  showWhatIsKept();
}

function showTexts({ context, heading, passages }) {
  const headings = context.map(([name]) => element("h2", name));
  byId("context").replaceChildren(...context.flatMap(([name, text], n) =>
    [headings[n], element("p", text, name === "Finding" ? "finding" : "")]));
  byId("text").replaceChildren(...passages.map(([text, marked]) => marked ? element("mark", text) : text));
  const marks = byId("text").querySelectorAll("mark");
  const sentences = marks.length > 1 ? `${marks.length} deciding sentences` : "the deciding sentence";
  write("heading", marks.length ? `${heading}, with ${sentences} marked` : heading);
  // A long system prompt must not hide the question, nor a long report its deciding sentence.
  const question = headings.findLast(({ textContent }) => textContent === "Question");
  byId("context").scrollTop = question?.offsetTop ?? 0;
  byId("text").scrollTop = marks.length ? marks[0].offsetTop - byId("text").clientHeight / 3 : 0;
}

function wordsOf(position) {
  const [{ answers, scale }, given] = [items[position], grades.answers[position]];
  const [, words] = answers.find(([answer]) => answer === given) ??
    [given, marksIn(given).map(markInWords).join("; ")];
  return scale && Number(given) ? `${given} out of 10` : words;
}

const lastAnswer = (position) =>
  `Your answer to ${nounOf(items[position])} ${position + 1}: ${wordsOf(position)}`;

function say(text) {
  Object.assign(byId("given"), { textContent: text, title: text });
}

function give(answer) {
  const answered = at;
  grades.give(at, answer);
  show(at + 1);
  say(lastAnswer(answered));
  if (at === grades.answers.length && items[at] && items[at].task !== items[answered].task) {
    write("new-task-about", `Next: ${tasks.get(items[at].task).about}`);
    byId("new-task").showModal();
  }
}

// A browser tells a page nothing of a download's fate. Only a file that was read back is "saved".
function showWhatIsKept() {
  const { unsaved, unchecked, answers: { length } } = grades;
  write("kept", unsaved ? `${counted(unsaved, "answer")} not saved` :
    unchecked ? "Download not checked" : length ? `${counted(length, "answer")} saved` : "");
  byId("save").disabled = !length;
  byId("save").classList.toggle("due", unchecked > 0 && length === items.length);
  write("saving-title", unchecked ? "Check that your grades were saved" : "Your grades are saved");
  byId("check").classList.toggle("due", unchecked > 0);
  byId("close-saving").classList.toggle("due", !unchecked);
  write("thanks", unchecked ? "Thank you. One step is left." : "Thank you.");
  write("last-step", unchecked ?
    "Press Save grades, and give the file that it saves to whoever gave you this one." :
    "Give the grades file to whoever gave you this one. You can close this page.");
}

async function save() {
  const download = `grades-${page}-${grades.answers.length}-of-${items.length}.json`;
  const text = await grades.asFile();
  const href = URL.createObjectURL(new Blob([text]));
  Object.assign(element("a"), { href, download }).click();
  write("file-name", download);
  write("checked", "");
  byId("as-text").value = text;
  showWhatIsKept();
  byId("saving").showModal();
}

// Loading a file and checking a download are the same act, in different words.
async function load(files) {
  const isCheck = byId("saving").open;
  const report = (...sentences) => write(isCheck ? "checked" : "loaded", sentences.filter(Boolean).join(" "));
  const merged = await grades.load(files).catch(() => null);
  if (!merged) return report("Nothing was loaded: a file is damaged, or is not from this page.");
  const done = grades.answers.length;
  show(isCheck ? at : done);
  const replaced = merged.replaced && `It replaced ${counted(merged.replaced, "earlier answer")}.`;
  if (isCheck) {
    return report(grades.unchecked ?
      "That file lacks your latest answers. Choose the newest one, or save again." :
      `That file holds all your answers, ${done} of ${items.length}.`, replaced);
  }
  report(`Loaded: ${done} of ${items.length} are graded.`, replaced,
    merged.older && `You had changed ${counted(merged.older, "answer")} since, and the latest stands.`);
}

byId("lock").onsubmit = async (event) => {
  event.preventDefault();
  const refuse = (why) => write("refusal", why);
  if (!byId("end")) return refuse("This file has been cut short. Ask for a new copy.");
  if (!crypto.subtle) return refuse("Save this file on the computer, and open it from there.");
  refuse("");
  const button = Object.assign(byId("open"), { disabled: true });
  await open(byId("passphrase").value)
    .catch(() => refuse("That is not the passphrase, or the file is damaged."));
  button.disabled = false;
};
byId("back").onclick = () => show(at - 1);
byId("forward").onclick = () => show(at + 1);
byId("ungraded").onclick = () => show(Infinity);
byId("help").onclick = () => {
  write("loaded", "");
  byId("introduction").showModal();
};
for (const id of ["start", "go-on", "close-saving"]) {
  byId(id).onclick = ({ target, detail }) => {
    if (detail > 1) return; // The click before it may have been on an answer.
    target.closest("dialog").close();
    document.activeElement.blur();
  };
}
// Enter ends a typed number, so it must not press again what the mouse pressed last.
byId("review").onclick = ({ target, detail }) => { if (detail) target.closest("button")?.blur(); };
byId("save").onclick = save;
byId("as-text").onfocus = ({ target }) => target.select();
byId("load").onclick = byId("check").onclick = () => byId("file").click();
byId("file").onchange = async ({ target }) => {
  if (target.files.length) await load(target.files);
  target.value = "";
};
addEventListener("keydown", (event) => {
  if (!items || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === byId("window") || document.querySelector("dialog[open]")) return;
  const marking = items[at]?.sides.length && tasks.get(items[at].task).buttons;
  const isAnswer = !event.repeat && (marking ? marking.takes(event) : answersTake(event, say));
  if (isAnswer || viewerTakes(event)) return event.preventDefault();
  const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: Infinity }[event.key];
  if (to !== undefined && event.target.type !== "range") {
    event.preventDefault();
    show(to);
  }
});
addEventListener("beforeunload", (event) => { if (grades?.unchecked) event.preventDefault(); });
